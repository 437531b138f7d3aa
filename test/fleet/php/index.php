<?php

echo file_get_contents("http://backend/");
