here=/runtime/support/database
export PGDATA=/state/postgres
for folder in /usr/lib/postgresql/*/bin; do
    if [ -x "$folder/postgres" ]; then bin=$folder; fi
done
: "${bin:?PostgreSQL is not installed in this sandbox}"

# Runs a file of SQL with no server. A statement ends at a semicolon before an empty line.
alone() { "$bin/postgres" --single -j -O -c exit_on_error=on "$1" <"$here/$2" >/dev/null; }
