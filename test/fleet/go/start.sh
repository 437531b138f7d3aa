#!/bin/sh
# An entrypoint with no exec, as many are.
export GIN_MODE=release
echo "starting"
./bin/gin
