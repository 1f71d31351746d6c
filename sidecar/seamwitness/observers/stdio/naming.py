"""A server's name, from its command. An argument that might be a secret is never used."""

import re
from collections.abc import Sequence

_LAUNCHER = re.compile(
    r"npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|tsx|uvx?|pipx|python[\d.]*|ruby|java|docker|podman"
)
# What may stand between a launcher and the program. Any other option ends the search, since the
# next word may be its value.
_ALONE = {"run", "exec", "dlx", "tool", "x", "--", "-jar", "--yes", "--quiet", "--rm", "--init"}
_ALONE |= {"-y", "-q", "-m", "-u", "-i", "-A", "--interactive"}
_WITH_VALUE = {"--env", "--env-file", "--volume", "--mount", "--network", "--name"}
_WITH_VALUE |= {"--from", "--with", "--python", "--directory", "--project", "--package"}
_CONTAINERS_WITH_VALUE = {"-e", "-v"}  # To node and ruby, -e is followed by a program's text.
_PROGRAM = re.compile(r"(@?(?:/@|[\w./~ -])+)(?:(?:@|==|:)[\w.^~-]+)?", re.ASCII)
_EXTENSION = re.compile(r"\.(py|[cm]?js|ts|rb|jar|sh|exe)$")
_GENERIC = {"", ".", "..", "index", "main", "__main__", "server", "mcp", "cli"}
_GENERIC |= {"dist", "build", "src", "bin", "lib"}


def default_name(command: Sequence[str]) -> str:
    program = command[0]
    if _LAUNCHER.fullmatch(launcher := program.rpartition("/")[2]):
        program = _launched(launcher, command[1:]) or launcher
    parts = [_EXTENSION.sub("", part).lstrip("@") for part in reversed(program.split("/"))]
    name = next((part for part in parts if part not in _GENERIC), parts[0])
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip(".-")[:64] or "server"


def _launched(launcher: str, arguments: Sequence[str]) -> str | None:
    with_value = _WITH_VALUE | (
        _CONTAINERS_WITH_VALUE if launcher in ("docker", "podman") else set()
    )
    words = iter(arguments)
    for word in words:
        if word in with_value:
            next(words, None)
        elif word not in _ALONE and not re.match(r"--[\w-]+=", word):
            program = None if word.startswith("-") else _PROGRAM.fullmatch(word)
            return program[1] if program else None
    return None
