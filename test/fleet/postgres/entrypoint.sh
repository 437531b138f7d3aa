#!/bin/sh
set -e
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=/tmp/data
initdb --no-sync --auth trust
echo "host all all all trust" >> "$PGDATA/pg_hba.conf"
exec postgres -h 0.0.0.0 -k /tmp -c log_statement=all -c fsync=off
