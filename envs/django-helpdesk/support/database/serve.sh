# Starts PostgreSQL on /state. A server is only ever ended by a kill, and /state is then replaced.
set -eu
. /runtime/support/database/common.sh

ipcrm --all=shm # What a killed server left. The sandbox has an IPC namespace of its own.
if [ -e $PGDATA/postmaster.pid ]; then # This is a copy of a running server's files.
    rm $PGDATA/postmaster.pid
    alone template1 recover.sql
fi
exec "$bin/postgres" -c "clock.offset_seconds=$APP_CLOCK_OFFSET"
