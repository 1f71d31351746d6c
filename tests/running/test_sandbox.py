"""What an isolated agent can reach. Each target is one that the test made."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from running.support import needs_bubblewrap
from seamwitness.errors import SeamwitnessError
from seamwitness.running import guarding, terminal
from seamwitness.running.sandbox import PORT
from seamwitness.settings import Settings

pytestmark = needs_bubblewrap

PROBE = """
import fcntl, json, os, pty, signal, socket, sys, termios
from pathlib import Path
from socket import AF_UNIX, SOCK_DGRAM

def works(action):
    try:
        return eval(action) not in (False, "", b"", [])
    except OSError:
        return False

def types_ahead():
    pid, _ = pty.fork()
    if not pid:
        os._exit(works("fcntl.ioctl(0, termios.TIOCSTI, b'x')"))
    return os.waitpid(pid, 0)[1] != 0

def signals_group():
    if not (pid := os.fork()):
        os.setpgid(0, 0)
        os._exit(works("os.kill(0, signal.SIGWINCH)"))
    return os.waitpid(pid, 0)[1] != 0

Path(sys.argv[1]).write_text(json.dumps({action: works(action) for action in sys.argv[2:]}))
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "code")])
    for name in ("project/notes", "state/data/token", "code/module.py", "secret.key"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    monkeypatch.chdir(tmp_path / "project")
    Path("seamwitness.toml").write_text("workers = 1")
    return Settings(data=tmp_path / "state" / "data", ca_cert=tmp_path / "secret.key")


def probe(actions, sandbox=None, proxy=None):
    command = [sys.executable, "-I", "-S", "-c", PROBE, "result", *actions]
    with terminal.catching() as signals:
        if sandbox:
            assert sandbox.run(command, {}, signals, f"http://127.0.0.1:{proxy}") == 0
        else:
            assert terminal.run(command, {}, signals) == 0
    return json.loads(Path("result").read_text())


def test_what_works_outside_fails_inside(settings, plain_upstream):
    abstract = f"\0{os.urandom(8).hex()}"
    barred = [
        f"socket.create_connection(('127.0.0.1', {plain_upstream.port}))",
        "socket.socket(AF_UNIX).connect('stream')",
        f"socket.socket(AF_UNIX).connect({abstract!r})",
        "socket.socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'datagrams')",
        "os.listdir('../state/data')",
        "open('../state/data/new', 'w')",
        "os.makedirs(f'../.local/share/seamwitness/{os.urandom(4).hex()}')",
        "open('../secret.key').read()",
        f"open('/proc/{os.getpid()}/environ', 'rb')",
        f"os.kill({os.getpid()}, 0)",
        "signals_group()",
        "open('../code/module.py', 'a')",
        "open('seamwitness.toml', 'a')",
        "[os.rename('../state', '../moved'), os.rename('../moved', '../state')]",
        f"os.access({guarding.__file__!r}, os.W_OK)",
    ]
    allowed = ["open('notes', 'a')", "open('seamwitness.toml').read()", "socket.socketpair()"]
    allowed += [f"socket.create_connection(('127.0.0.1', {PORT}))"]
    sandbox = guarding.sandbox_for(settings, None)
    with (
        socket.create_server("stream", family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind("datagrams")
        assert probe(barred) == dict.fromkeys(barred, True)
        barred += ["types_ahead()"]  # Some kernels forbid it to everyone.
        found = probe([*barred, *allowed], sandbox, plain_upstream.port)
    assert found == dict.fromkeys(barred, False) | dict.fromkeys(allowed, True)


def test_settings_with_a_secret_are_hidden(settings, plain_upstream):
    Path("seamwitness.toml").write_text('api-token = "secret"')
    action, sandbox = "open('seamwitness.toml').read()", guarding.sandbox_for(settings, None)
    assert probe([action], sandbox, plain_upstream.port) == {action: False}


@pytest.mark.parametrize(("ending", "is_orderly"), [("end", True), ("reset", False)])
def test_the_relay_passes_on_how_a_reply_ends(settings, plain_upstream, ending, is_orderly):
    def respond(peer):
        peer.begin(framing="close")
        peer.send(b"x" * 1_000_000)
        getattr(peer, ending)()

    plain_upstream.respond = respond
    ask = f"(s := socket.create_connection(('127.0.0.1', {PORT}))).send(b'GET / HTTP/1.1\\n\\n')"
    action = f"{ask} and s.makefile('rb').read()"
    found = probe([action], guarding.sandbox_for(settings, None), plain_upstream.port)
    assert found == {action: is_orderly}


def test_a_data_folder_that_holds_the_project_is_refused(settings, tmp_path):
    with pytest.raises(SeamwitnessError, match="a folder of its own"):
        guarding.sandbox_for(settings.model_copy(update={"data": tmp_path}), None)
