#!/bin/sh
# Creates .venvs/EXTRA for the extras that cannot share .venv. setup.sh --test runs it.
# OpenEnv needs mcp 1, and Harbor needs Python 3.12, which uv finds or fetches.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"
for directory in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do PATH="$PATH:$directory"; done

create_venv() {
    if ! cmp -s pyproject.toml ".venvs/$1/installed.toml"; then
        echo "setup: installing .venvs/$1" >&2
        uv venv --quiet --system-certs --clear --python "$2" ".venvs/$1"
        uv pip install --quiet --system-certs --python ".venvs/$1" -e ".[$1]"
        cp pyproject.toml ".venvs/$1/installed.toml"
    fi
}
create_venv openenv '>=3.11'
create_venv harbor '>=3.12'
