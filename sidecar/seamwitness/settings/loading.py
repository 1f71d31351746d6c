"""Gathers the settings from flags, variables, the settings file and secrets' files."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)

from seamwitness.errors import SeamwitnessError
from seamwitness.secret_files import read_secret
from seamwitness.settings.model import SECRET_VALUES, SECRETS, Settings, flag

CONFIG_FILE = Path("seamwitness.toml")


def variable(name: str) -> str:
    return "SEAMWITNESS_" + name.upper()


def load(flags: Mapping[str, Any], config: Path | None = None) -> Settings:
    """Flags win over variables, and variables over the file."""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name, value in _read_file(config).items():
        values[name], sources[name] = value, f"{name} in {config or CONFIG_FILE}"
    for name in Settings.model_fields:
        if value := os.environ.get(variable(name)):
            values[name], sources[name] = value, variable(name)
        if flags.get(name) not in (None, ()):
            values[name], sources[name] = flags[name], flag(name)
    _read_secrets(values, sources, flags)
    try:
        return Settings(**values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            name = str(first["loc"][0])
            shown = "" if name in SECRETS else f" {str(first['input'])!r}"
            problem = f"bad value{shown} for {sources.get(name, flag(name))}: {problem}"
        raise SeamwitnessError(problem) from None


def _read_secrets(
    values: dict[str, Any], sources: dict[str, str], flags: Mapping[str, Any]
) -> None:
    """A secret and its file are one setting, so the usual order decides between the two."""

    def rank(name: str) -> int:
        return {flag(name): 2, variable(name): 1}.get(sources[name], 0) if name in values else -1

    # One settings file may serve every role and command, and only one container has the secret.
    own = values.get("role", "all") if "role" in flags else "all"
    for name, role in SECRET_VALUES.items():
        if (twin := f"{name}_file") not in values or twin not in flags or own not in ("all", role):
            continue
        if rank(name) == rank(twin):
            raise SeamwitnessError(f"give either {sources[name]} or {sources[twin]}, not both")
        if rank(name) < rank(twin):
            sources[name] = f"{sources[twin]} ({values[twin]})"
            try:
                values[name] = read_secret(Path(str(values[twin])))
            except ValueError as error:
                raise SeamwitnessError(f"bad file for {sources[name]}: {error}") from None


def _read_file(config: Path | None) -> dict[str, Any]:
    if config is None and not CONFIG_FILE.exists():
        return {}
    path = config or CONFIG_FILE
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise SeamwitnessError(f"{path} is not valid UTF-8 TOML: {error}") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    for name in values.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(name, Settings.model_fields, 1)
        hint = f"did you mean {close[0]}?" if close else "`seamwitness serve --help` lists them"
        raise SeamwitnessError(f"{path} has an unknown setting {name!r}; {hint}")
    return values
