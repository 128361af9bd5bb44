# shellcheck shell=bash
# Set-up steps for scripts/demo, scripts/test and deploy/package. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

say() { printf '\n== %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# need PROGRAM HINT
need() { command -v "$1" >/dev/null || die "$1 is not installed: $2"; }

need_python() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        die "Python 3.11 or later is needed, as python3"
}

# Prints the comment that opens the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

absolute() { if [[ $1 == /* ]]; then echo "$1"; else echo "$PWD/$1"; fi; }

# Picks the program's path out of cargo's JSON messages.
built_executable() { sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'; }

# Prints the path of $TOOLMUX_BIN, or else of a fresh build.
toolmux_binary() {
    if [[ -z ${TOOLMUX_BIN:-} ]]; then
        need cargo "install Rust with rustup"
        # Cargo is asked where it went, because the user's settings may have moved it.
        (cd "$root" && cargo build --locked --bin toolmux --message-format json-render-diagnostics) |
            built_executable
    elif [[ -f $TOOLMUX_BIN && -x $TOOLMUX_BIN ]]; then
        absolute "$TOOLMUX_BIN"
    else
        die "TOOLMUX_BIN is $TOOLMUX_BIN, which is not a program"
    fi
}

# pip_install VENV NAME installs scripts/requirements/NAME.txt. Once it is there, pip stays offline.
pip_install() {
    if ! "$1/bin/python" -m pip --version &>/dev/null; then
        python3 -m venv --clear "$1" || die "cannot make a Python environment; on Debian, install python3-venv"
    fi
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/scripts/requirements/$2.txt"
}

# conda_install PREFIX SPEC VENV installs a program from conda-forge, without root.
conda_install() {
    local prefix=$1 spec=$2 venv=$3
    [[ $(cat "$prefix/.installed" 2>/dev/null) != "$spec" ]] || return 0
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
        MAMBA_ROOT_PREFIX=$prefix.downloads micromamba create --quiet --yes --prefix "$prefix" \
            --override-channels --channel conda-forge "$spec"
    else
        pip_install "$venv" conda
        "$venv/bin/python" "$root/scripts/lib/conda_install.py" "$prefix" "$prefix.downloads" "$spec"
    fi
    rm -rf "$prefix.downloads"
    echo "$spec" >"$prefix/.installed"
}
