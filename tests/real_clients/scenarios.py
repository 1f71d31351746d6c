"""The real clients under `seamwitness run`. check.sh starts this; the suite does not collect it."""

import json
import os
import signal
import socket
import subprocess
from dataclasses import dataclass

import pytest

from harness import COMMAND
from real_clients.provider import NOTE, STALL, Provider
from seamwitness.cli.common import EXIT_CODES

TASK = "What does notes.txt say?"
CODEX = ("codex", "exec", "--skip-git-repo-check")


@dataclass
class Client:
    format: str
    start: tuple
    resume: tuple
    fork: tuple = ()


CLIENTS = {
    "claude": Client(
        "claude-code",
        ("claude", "-p"),
        ("claude", "--continue", "-p"),
        ("claude", "--continue", "--fork-session", "-p"),
    ),
    "codex": Client("codex", CODEX, (*CODEX, "resume", "--last"), (*CODEX, "fork")),
    "gemini": Client("gemini-cli", ("gemini", "-p"), ("gemini", "--resume", "latest", "-p")),
}
each_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


class Machine:
    """A new user's home, with a project and fake keys."""

    def __init__(self, folder, flags):
        self.folder, self.flags, self.project = folder, flags, folder / "project"
        self.project.mkdir()
        (self.project / "notes.txt").write_text(f"{NOTE}\n")
        keys = ("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY")
        self.variables = {
            **dict.fromkeys(keys, "not-a-key"),
            **{"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"},
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def start(self, name, command, *flags):
        report = f"--report={self.folder / name}.json"
        return subprocess.Popen(
            [COMMAND, "run", *map(str, self.flags), report, *flags, "--", *command],
            cwd=self.project,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, name, process):
        try:
            said = process.communicate(timeout=100)[0]
        finally:
            process.terminate()
        return said, json.loads((self.folder / f"{name}.json").read_text())

    def check(self, name, process, client, verdict="consistent"):
        said, report = self.finish(name, process)
        assert NOTE in said
        assert (report["verdict"], process.returncode) == (verdict, EXIT_CODES[verdict])
        assert client.format in report["ledger"]["format"]
        assert report["matched"] >= 3, "two model calls and a tool call"
        return report


@pytest.fixture
def machine(tmp_path, upstream, to_stand_ins):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start this with check.sh"
    upstream.respond = Provider()
    return Machine(tmp_path, to_stand_ins)


@each_client
@pytest.mark.parametrize("flags", [(), ("--isolate",)], ids=["open", "isolated"])
def test_a_task_with_a_tool_is_consistent(machine, client, flags):
    report = machine.check("run", machine.start("run", [*client.start, TASK], *flags), client)
    assert report["isolated"] == bool(flags)


@each_client
def test_two_runs_at_once_keep_their_sessions_apart(machine, client):
    machine.check("first", machine.start("first", [*client.start, TASK]), client)
    processes = {name: machine.start(name, [*client.start, TASK]) for name in ("one", "other")}
    for name, process in processes.items():
        machine.check(name, process, client)


@pytest.mark.parametrize(
    ("name", "how"),
    [*((name, "resume") for name in CLIENTS), ("claude", "fork"), ("codex", "fork")],
)
@pytest.mark.parametrize("earlier", ["elsewhere", "here"])
def test_earlier_turns_raise_no_alarm(machine, name, how, earlier):
    client = CLIENTS[name]
    flags = [f"--data={machine.folder / 'elsewhere'}"] * (earlier == "elsewhere")
    machine.check("first", machine.start("first", [*client.start, TASK], *flags), client)
    command = getattr(client, how)
    if (name, how) == ("codex", "fork"):
        [rollout] = machine.folder.glob(".codex/sessions/**/*.jsonl")
        command += (rollout.stem[-36:],)
    again = machine.start("again", [*command, "And now?"])
    machine.check("again", again, client, "unknown" if flags else "consistent")


@each_client
def test_ctrl_c_in_the_first_reply_gives_no_finding(machine, upstream, client):
    process = machine.start("run", [*client.start, STALL])
    stalled = upstream.respond.stalled.wait(60)
    os.killpg(process.pid, signal.SIGINT)
    _, report = machine.finish("run", process)
    assert stalled
    assert report["findings"] == []
