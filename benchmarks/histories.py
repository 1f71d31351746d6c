"""A signed log of many model calls, and the ledgers that an agent might have kept of them."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

sys.path.append(str(Path(__file__).parent.with_name("tests")))

from replies import ASK, message, tool_use, with_result
from world import World

type Json = dict[str, Any]


@dataclass(frozen=True)
class Work:
    """What the agent did."""

    name: str
    tools: bool = False
    """Every other reply asks for a tool, whose result the next request sends back."""
    run_length: int = sys.maxsize

    def reply(self, n: int) -> Json:
        # Only 200 pairs of counts, and 50 commands, so that most keys without an id are ties.
        rng = Random(n)
        use = tool_use(f"toolu_{n:024}", "Bash", command=f"cat file_{rng.randrange(50)}.txt")
        return message(
            f"msg_{n:024}",
            *[use] * (self.tools and n % 2 == 0),
            text=f"Step {n}.",
            input_tokens=1000 + rng.randrange(20),
            output_tokens=40 + rng.randrange(10),
        )

    def play(self, world: World, calls: range) -> None:
        for n in calls:
            if n and n % self.run_length == 0:
                world.next_run()
            answers = self.tools and n % 2
            world.call(
                self.reply(n), with_result(f"toolu_{n - 1:024}", _result(n - 1)) if answers else ASK
            )
            if n % 500 == 0:
                world.writer.checkpoint()

    def record(self, folder: Path, size: int) -> None:
        world = World(folder)
        self.play(world, range(size))
        world.close_run()
        world.stop()


type Teller = Callable[[int, Json], Iterator[Json]]
"""A ledger's lines about one reply."""


def write(path: Path, work: Work, teller: Teller, calls: range) -> None:
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for n in calls for line in teller(n, work.reply(n)))


def with_ids(n: int, reply: Json) -> Iterator[Json]:
    yield _call(n, reply) | {"response_id": reply["id"], "stop_reason": reply["stop_reason"]}
    for use in reply["content"][1:]:
        yield _tool(n, use) | {"tool_call_id": use["id"]}


def with_tokens(n: int, reply: Json) -> Iterator[Json]:
    yield _call(n, reply)
    for use in reply["content"][1:]:
        yield _tool(n, use)


def in_order(n: int, reply: Json) -> Iterator[Json]:
    """A line needs some count, and this one is no key."""
    yield {"time": _time(n), "model": reply["model"], "cache_read_tokens": 0}


def with_omissions(n: int, reply: Json) -> Iterator[Json]:
    return with_tokens(n, reply) if n % 10 else iter(())


def with_inventions(n: int, reply: Json) -> Iterator[Json]:
    """Of every five tools, one is left out and another is made up in its place."""
    for line in with_tokens(n, reply):
        made_up = {"name": "pytest", "arguments": {"n": n}}
        yield line | made_up if "arguments" in line and n % 10 == 0 else line


def as_claude_code(n: int, reply: Json) -> Iterator[Json]:
    """A transcript has a line for each block of a reply, and one for each result."""
    entry = {"sessionId": "s", "timestamp": _time(n), "version": "2.1.0", "cwd": "/project"}
    entry |= {"isSidechain": False, "userType": "external", "parentUuid": None}
    for index, block in enumerate(reply["content"]):
        part = reply | {"content": [block]}
        yield entry | {"type": "assistant", "uuid": f"{n}-{index}", "message": part}
    for use in reply["content"][1:]:
        result = with_result(use["id"], _result(n))["messages"][-1]
        yield entry | {"type": "user", "uuid": f"{n}-result", "message": result}


def _call(n: int, reply: Json) -> Json:
    return {"time": _time(n), "model": reply["model"], **reply["usage"]}


def _tool(n: int, use: Json) -> Json:
    call = {"name": use["name"], "arguments": use["input"], "result": _result(n), "status": "ok"}
    return {"type": "tool", "time": _time(n), **call}


def _result(n: int) -> str:
    return f"The file's line {n}.\n" * 5


def _time(n: int) -> str:
    return f"2100-01-01T00:00:00.{n:06}Z"
