"""The agent under a real shell's job control, on a pseudo-terminal."""

import os
import pty
import re
import signal
import subprocess
import sys
import termios

import pytest

from harness import clean_environment, wait_for
from running.support import needs_bubblewrap

WAITER = """
import os, sys
from seamwitness.running import terminal
from seamwitness.running.sandbox import Sandbox

print(f"pid {os.getpid()}.")
command = [sys.executable, "-I", "-S", "agent.py"]
with terminal.catching() as signals, terminal.modes_restored():
    if sys.argv[1] == "isolated":
        status = Sandbox([], []).run(command, os.environ, signals, "http://127.0.0.1:1")
    else:
        status = terminal.run(command, os.environ, signals)
print(f"status {status}.")
"""
AGENT = """
import os, select, signal, tty

def say(text):
    os.write(1, text.encode() + b"\\n")

interrupts = []
signal.signal(signal.SIGINT, lambda *_: interrupts.append(1) or say("interrupted"))
signal.signal(signal.SIGHUP, lambda *_: say("hung up"))
signal.signal(signal.SIGTERM, lambda *_: tty.setraw(0) and os._exit(40 + len(interrupts)))
open("/dev/tty").close()
say("ready")
while True:
    if not select.select([0], [], [], 0.05)[0]:
        continue
    line = input()
    if line == "suspend":
        os.kill(os.getpid(), signal.SIGSTOP)
    say(line.upper())
"""


class Shell:
    def __init__(self, folder):
        self.keys, self.terminal = pty.openpty()
        self._unread = ""
        self.process = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            cwd=folder,
            env=clean_environment(HOME=str(folder), PS1="prompt>"),
            preexec_fn=self._log_in,
        )
        os.set_blocking(self.keys, False)
        self.expect("prompt>")

    def _log_in(self):
        os.login_tty(self.terminal)
        # A suite that runs in the background, or under nohup, ignores some of these.
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def type(self, keys, answer):
        os.write(self.keys, keys.encode())
        return self.expect(answer)

    def expect(self, pattern):
        def found():
            try:
                self._unread += os.read(self.keys, 4096).decode()
            except BlockingIOError:
                return re.search(pattern, self._unread, re.DOTALL)

        match = wait_for(found)
        self._unread = self._unread[match.end() :]
        return match

    def close(self):
        os.close(self.keys)
        os.close(self.terminal)
        self.process.wait(30)


@pytest.mark.parametrize("mode", ["open", pytest.param("isolated", marks=needs_bubblewrap)])
def test_the_terminal_is_the_agents(tmp_path, request, mode):
    (tmp_path / "waiter.py").write_text(WAITER)
    (tmp_path / "agent.py").write_text(AGENT)
    shell = Shell(tmp_path)
    request.addfinalizer(shell.close)
    pid = int(shell.type(f"{sys.executable} waiter.py {mode}\n", r"pid (\d+)\..*ready")[1])

    # Once this has come through, the waiter knows that the agent is there to get Ctrl-C itself.
    os.kill(pid, signal.SIGHUP)
    shell.expect("hung up")
    shell.type("\x03", "interrupted")
    shell.type("one\n", "ONE")
    shell.type("\x1a", "Stopped.*prompt>")
    shell.type("fg\n", "waiter.py")
    shell.type("two\n", "TWO")
    shell.type("suspend\n", "Stopped.*prompt>")
    shell.type("fg\n", "SUSPEND")

    os.kill(pid, signal.SIGTERM)
    assert shell.expect(r"status (\d+)\.")[1] == "41", "it saw one Ctrl-C, and then the signal"
    assert termios.tcgetattr(shell.terminal)[3] & termios.ICANON
