"""Where Claude Code, Codex and Gemini CLI keep their sessions.

All are looked for in every run, since the command may be a script that starts any of them.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Client:
    program: str
    variable: str
    """Moves its home."""
    home: str
    """Below the user's, if the variable is not set."""
    places: tuple[str, ...]
    """The folders of sessions, below its home."""
    session: str
    """Matches the path, below such a folder, of a session's file, and captures the session."""
    api: str
    """How the name of its provider's API begins."""
    index: str = ""
    """A file in its home with lines on all sessions, such as their titles."""

    def home_for(self, variables: Mapping[str, str]) -> Path:
        return Path(variables.get(self.variable) or Path.home() / self.home)

    def folders(self, variables: Mapping[str, str]) -> list[Path]:
        home = self.home_for(variables)
        return sorted(folder for place in self.places for folder in home.glob(place))


CLIENTS = (
    Client(
        "claude",
        "CLAUDE_CONFIG_DIR",
        ".claude",
        ("projects/*/",),
        r"([^/]+?)(?:\.jsonl|/subagents/.+)",
        "anthropic.",
    ),
    Client(
        "codex",
        "CODEX_HOME",
        ".codex",
        ("sessions/", "archived_sessions/"),
        r"(?:.*/)?(rollout-[^/]+)\.jsonl",
        "openai.",
        "session_index.jsonl",
    ),
    Client(
        "gemini",
        "GEMINI_CLI_HOME",
        "",
        (".gemini/tmp/*/chats/",),
        # A session's file has the start of its id, and its sub-agents' folder the whole.
        r"(?:session-[^/]*-(?=\w{8}\.jsonl?$)|(?=[^/]+/))(\w{8}).*\.jsonl?",
        "gemini.",
    ),
)


def in_one_process(command: Sequence[str]) -> Sequence[str]:
    """Codex's terminal UI makes its calls from a shared background server, unless it is given a
    setting. One that is running would miss the proxy, and a new one would outlive it.

    `--no-daemon` does the same, but older versions refuse it.
    """
    if Path(command[0]).name != "codex":
        return command
    return [command[0], "--config", "check_for_update_on_startup=false", *command[1:]]


def telemetry_variables(file: Path) -> dict[str, str]:
    """A session file of Gemini CLI has no response ids, and lacks its routing calls."""
    if os.environ.get("GEMINI_TELEMETRY_OTLP_ENDPOINT"):
        return {}
    return {
        "GEMINI_TELEMETRY_ENABLED": "true",
        "GEMINI_TELEMETRY_TARGET": "local",
        "GEMINI_TELEMETRY_OUTFILE": str(file),
    }
