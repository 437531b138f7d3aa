#!/bin/sh
# An entrypoint with no exec, as many are.
set -e
python3 manage.py check
gunicorn --bind 0.0.0.0:8000 --workers 2 mysite.wsgi
