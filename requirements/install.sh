#!/bin/sh
# Installs the project into .venv, with the locked packages of "runtime" or "dev".
# It runs from the repository's root, and does nothing if they are already there.
set -eu
group=$1

fail() {
    echo "Set-up failed: $*" >&2
    exit 1
}

has_uv() { command -v uv >/dev/null; }

# A name on PATH may be a shim that does not work, so each candidate is run.
suits() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 13))' 2>/dev/null; }

first_that_suits() {
    for candidate; do
        if suits "$candidate"; then echo "$candidate" && return; fi
    done
    return 1
}

make_venv() {
    if [ -n "${PYTHON:-}" ]; then
        python=$(first_that_suits "$PYTHON") || fail "$PYTHON is not Python 3.13 or later."
    elif ! python=$(first_that_suits python3.13 \
        "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.13*/bin/python3); then
        if has_uv; then
            python=3.13
        else
            python=$(first_that_suits python3 python3.14) ||
                fail "found neither uv nor Python 3.13 or later. Install one, or set PYTHON."
        fi
    fi
    rm -rf .venv
    if has_uv; then
        uv venv --quiet --python "$python" .venv ||
            fail "uv could not find or download Python $python. Install it, or set PYTHON."
    else
        "$python" -m venv --without-pip .venv || fail "$python could not make .venv."
    fi
    pwd -P >.venv/made-in
}

# pip compiles on one core, which spares the first demo a wait but would only delay the tests.
[ "$group" = dev ] && compile=--no-compile || compile=--compile

install() {
    if has_uv; then
        uv pip install --quiet --python .venv/bin/python --compile-bytecode "$@"
    else
        .venv/bin/python -m pip install --quiet --quiet --disable-pip-version-check $compile "$@"
    fi
}

# The commands in a venv name its Python by absolute path, so a moved one cannot be mended.
moved() { [ -s .venv/made-in ] && [ "$(cat .venv/made-in)" != "$(pwd -P)" ]; }

if moved || ! suits .venv/bin/python; then make_venv; fi

inputs=$(cat pyproject.toml requirements/*.txt | cksum)
case $(cat .venv/installed 2>/dev/null || true) in
"$group $inputs" | "dev $inputs") [ ! -x .venv/bin/seamwitness ] || exit 0 ;;
esac

echo "Installing requirements/$group.txt into .venv"
rm -f .venv/installed
has_uv || .venv/bin/python -m pip --version >/dev/null 2>&1 ||
    .venv/bin/python -m ensurepip >/dev/null ||
    fail "this Python has no ensurepip. Install uv or, on Debian, python3-venv."
# Wheels only: building a source package would fetch tools that no hash covers.
install --require-hashes --only-binary :all: -r requirements/build.txt -r "requirements/$group.txt" ||
    fail "could not install the locked packages; see above, check the network, and run make again."
install --no-deps --no-build-isolation --editable . ||
    fail "could not install Seamwitness itself; the cause is above."
echo "$group $inputs" >.venv/installed
