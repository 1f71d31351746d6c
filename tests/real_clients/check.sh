#!/bin/sh
# Installs the newest Claude Code, Codex and Gemini CLI, and runs each under `seamwitness run`.
# Needs Linux, npm, bubblewrap and iproute2. Arguments go to pytest.
# CLIENTS=DIR keeps the installation there, and uses it again.
set -eu
cd "$(dirname "$0")/../.."

if [ -z "${CLIENTS:-}" ]; then
    CLIENTS=$(mktemp -d)
    trap 'rm -rf "$CLIENTS"' EXIT
fi
[ -d "$CLIENTS/node_modules" ] || npm install --prefix "$CLIENTS" --no-audit --no-fund \
    @anthropic-ai/claude-code @openai/codex @google/gemini-cli
npm ls --prefix "$CLIENTS"

# The clients get no network but loopback, nothing of this environment, and an ordinary user's id.
env -i PATH="$CLIENTS/node_modules/.bin:$(dirname "$(command -v node)"):/usr/bin:/bin:/usr/sbin:/sbin" \
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' - \
    unshare --map-user=1000 --map-group=1000 \
    .venv/bin/pytest tests/real_clients/scenarios.py -v "$@"
