#!/bin/sh
# Sets up .venv and the system programs that pd_gym runs. It does only what is missing.
# With --test, also what only the tests need. PYTHON names the interpreter for .venv.
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin:/sbin"
python=${PYTHON:-python3}

log_message() { echo "setup: $*" >&2; }
exit_with_error() { log_message "$@"; exit 1; }
has_command() { command -v "$1" >/dev/null 2>&1; }
find_browser() { .venv/bin/python -c 'from pd_gym.browser.chromium import find_chromium_executable as find; find()' 2>/dev/null; }
has_headless_shell() { has_command chromium-headless-shell || has_command chrome-headless-shell || find_browser; }

has_command "$python" || exit_with_error "$python is missing; install Python 3.11 or later"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    exit_with_error "$python is older than 3.11; name a later one in PYTHON"

if [ "$(id -u)" = 0 ]; then
    as_root="env"
elif has_command sudo && sudo -n true 2>/dev/null; then
    as_root="sudo env"
else
    as_root=""
fi
run_apt_get() { $as_root DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"; }

missing=""
require_packages() { missing="$missing $*"; }
has_headless_shell || require_packages chromium-headless-shell
has_command bwrap || require_packages bubblewrap
has_command ip || require_packages iproute2
has_command node || require_packages nodejs npm
ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || require_packages postgresql
[ -x .venv/bin/uv ] || "$python" -c 'import ensurepip' 2>/dev/null || require_packages python3-venv
[ "${1:-}" != --test ] || has_command dockerd || require_packages docker.io
[ "${1:-}" != --test ] || { has_command gcc && [ -f /usr/include/stdio.h ]; } || require_packages gcc libc6-dev
[ "${1:-}" != --test ] || has_command redis-server || require_packages redis-server
if has_command apt-get; then
    dpkg-query -W -f '${Status}' fonts-dejavu-core 2>/dev/null | grep -q 'ok installed' ||
        require_packages fonts-dejavu-core
fi

if [ -n "$missing" ] && has_command apt-get && [ -n "$as_root" ]; then
    run_apt_get update || log_message "apt-get update failed; using the cached package lists"
    packages=""
    for package in $missing; do
        if apt-get -qq -s install "$package" >/dev/null 2>&1; then
            packages="$packages $package"
        elif [ "$package" != chromium-headless-shell ]; then
            log_message "apt cannot install $package here"
        fi
    done
    if [ -n "$packages" ]; then
        log_message "installing$packages"
        case $packages in *postgresql*)
            # Apps start their own servers in sandboxes, so the package is to start none.
            config_path=/etc/postgresql-common/createcluster.d/pd_gym.conf
            echo "create_main_cluster = false" | $as_root install -D -m 644 /dev/stdin $config_path
            trap '$as_root rm -f $config_path' EXIT ;;
        esac
        # shellcheck disable=SC2086
        run_apt_get install -y --no-install-recommends $packages >/dev/null
    fi
elif [ -n "$missing" ] && has_command apt-get; then
    log_message "no permission to install packages; as root, run: apt-get install --no-install-recommends$missing"
elif [ -n "${missing# chromium-headless-shell}" ]; then
    log_message "install these with your system's package manager:${missing# chromium-headless-shell}"
fi

if [ ! -x .venv/bin/uv ]; then
    log_message "creating .venv"
    "$python" -m venv .venv || exit_with_error "could not create .venv; install Python's venv module"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check uv
fi
if ! cmp -s pyproject.toml .venv/installed.toml; then
    log_message "installing Python packages"
    .venv/bin/uv pip install --quiet --system-certs --compile-bytecode -p .venv \
        -e '.[docker,mcp]' --group dev
    cp pyproject.toml .venv/installed.toml
fi
if [ "${1:-}" = --test ] && ! cmp -s pyproject.toml .venv/installed-trl.toml; then
    log_message "installing PyTorch and TRL"
    # By pip, which uses a CPU build if its configuration offers one. uv does not read that.
    .venv/bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0
    .venv/bin/uv pip install --quiet --system-certs --compile-bytecode -p .venv -e '.[trl]'
    cp pyproject.toml .venv/installed-trl.toml
fi
[ "${1:-}" != --test ] || scripts/other_envs.sh

if ! has_headless_shell; then
    log_message "installing Playwright's headless shell"
    libraries=""
    if has_command apt-get && [ -n "$as_root" ]; then libraries=--with-deps; fi
    .venv/bin/playwright install $libraries --only-shell chromium ||
        exit_with_error "no browser; install a headless Chromium and name it in PD_GYM_CHROMIUM"
fi
has_command bwrap || log_message "without bubblewrap, only --sandbox docker works"
