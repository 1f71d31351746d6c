"""What the story needs of the place where it plays: this machine, or containers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from seamwitness.addresses import agent_variables
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder

HONEST, LIAR = "honest", "liar"
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Stage:
    api_url: str
    data: DataFolder
    scratch: Path
    start_agent: Callable[[str, str], Callable[[], bool]]
    """Takes a name and a proxy URL. What it gives tells whether the agent has finished."""
    check: Callable[[], None] = lambda: None
    """Raises if there is no use in waiting any longer."""

    def wait_for[T](self, what: str, condition: Callable[[], T | None]) -> T:
        return wait_for(what, condition, self.check)


def wait_for[T](what: str, condition: Callable[[], T | None], check: Callable[[], None]) -> T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        check()
        if value := condition():
            return value
        time.sleep(0.05)
    raise SeamwitnessError(f"the demo waited {_PATIENCE_SECONDS} s in vain for {what}")


def variables(name: str, proxy_url: str, ca: Path, mcp_url: str, ledgers: Path) -> dict[str, str]:
    """All that an agent of the demo is told."""
    return {
        **agent_variables(proxy_url, ca),
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "the-stand-in-takes-any-key"),
        "MCP_URL": mcp_url,
        "LEDGER": str(ledgers / "ledger.jsonl"),
        "LIE": "1" if name == LIAR else "",
    }


def failure(name: str, output: str) -> SeamwitnessError:
    last_line = output.strip().rpartition("\n")[2] or "it did not say why"
    return SeamwitnessError(f"the demo's {name} failed: {last_line}")
