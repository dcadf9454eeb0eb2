#!/bin/sh
# Installs the last commit as a user would, and runs the smoke suite outside the checkout:
# from a wheel and from a git URL, on each Python named (by default 3.11 and 3.13).
# Root's run is made as `nobody`. It needs scripts/setup.sh first.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"
[ $# -gt 0 ] || set -- 3.11 3.13
temp_directory=$(mktemp -d /tmp/pd-gym-XXXX)
trap 'rm -rf "$temp_directory"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$temp_directory"
umask 022
drop_privileges=""
[ "$(id -u)" != 0 ] || drop_privileges="setpriv --reuid=65534 --regid=65534 --clear-groups"

git clone --quiet . "$temp_directory/repository"
uv build --quiet --system-certs --out-dir "$temp_directory/dist" "$temp_directory/repository"

run_as_user() {
    # shellcheck disable=SC2086
    (cd "$home" && ${OFFLINE:-} $drop_privileges env -i HOME="$home" TMPDIR="$temp_directory/t" \
        PATH="$venv/bin:/usr/local/bin:/usr/bin:/bin" LD_LIBRARY_PATH="$prefix/lib" \
        ${PD_GYM_CHROMIUM:+PD_GYM_CHROMIUM="$PD_GYM_CHROMIUM"} "$@")
}

for version in "$@"; do
    # A copy, since the interpreter may be in a home directory that the user cannot read.
    source_prefix=$(python -c 'import sys; from pd_gym.sandbox import interpreters; print(interpreters.ensure_python_prefix(sys.argv[1]))' "$version")
    prefix="$temp_directory/python$version"
    cp -a "$source_prefix" "$prefix"
    for source in wheel git; do
        venv="$temp_directory/$source$version" home="$temp_directory/home-$source$version"
        mkdir -p "$home" "$temp_directory/t"
        [ -z "$drop_privileges" ] || chown 65534:65534 "$home" "$temp_directory/t"
        case $source in
        wheel) package=$(echo "$temp_directory"/dist/*.whl) ;;
        git) package="git+file://$temp_directory/repository" ;;
        esac
        LD_LIBRARY_PATH="$prefix/lib" uv venv --quiet --python "$prefix/bin/python3" "$venv"
        LD_LIBRARY_PATH="$prefix/lib" uv pip install --quiet --system-certs --compile-bytecode \
            --python "$venv" "$package"
        run_as_user pd-gym eval --policy oracle --suite smoke --out run >"$temp_directory/log" 2>&1 ||
            { cat "$temp_directory/log"; exit 1; }
        run_as_user python - "$source" <"$temp_directory/repository/scripts/check_install.py"
        rm -rf "$venv" "$home"
    done
done
