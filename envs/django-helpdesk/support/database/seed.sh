# Makes the smallest cluster that serves, since every reset copies it: one database, which has to
# be template1, and one WAL segment of 1 MB.
set -eu
. /runtime/support/database/common.sh

"$bin/initdb" --no-sync --auth=trust --locale=C --encoding=UTF8 --wal-segsize=1 >/dev/null
cp $here/postgresql.conf $PGDATA/
alone template1 prepare.sql
"$bin/pg_ctl" start --silent --log=/tmp/postgres.log
python -m host.seed
"$bin/pg_ctl" stop --silent
alone template1 shrink.sql
"$bin/pg_resetwal" $PGDATA >/dev/null
find $PGDATA -name '*_fsm' -delete -o -name '*_vm' -delete # Hints, which the server makes anew.
