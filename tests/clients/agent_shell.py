"""Runs programs as an agent's shell would, with the variables that `seamwitness env` prints."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import cli

PROGRAMS = Path(__file__).with_name("programs")
FAKE_KEYS = {"ANTHROPIC_API_KEY": "sk-ant-fake", "OPENAI_API_KEY": "sk-fake"}
# The machine's own settings might name another proxy, and so a way off loopback.
NO_MACHINE_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "PIP_CONFIG_FILE": os.devnull,
    "UV_NO_CONFIG": "1",
    "npm_config_globalconfig": os.devnull,
}


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"not on PATH: {', '.join(missing)}")


def require_node(*packages):
    """The flag came with proxy support in node:https, after that in fetch."""
    flag = ["node", "--use-env-proxy", "--version"]
    if not shutil.which("node") or subprocess.run(flag, capture_output=True).returncode:
        pytest.skip("needs a Node on PATH that honours NODE_USE_ENV_PROXY: 22.21, 24.5 or later")
    if not all((PROGRAMS / "node_modules" / package).is_dir() for package in packages):
        pytest.skip("needs `npm ci --prefix tests/clients/programs`")


class AgentShell:
    """A run of a new agent, whose home is an empty folder."""

    def __init__(self, sidecar, home, *env_flags):
        self.sidecar, self.home = sidecar, home
        home.mkdir()
        self.run = sidecar.open_run(f"agent-{os.urandom(4).hex()}")
        flags = ("--data", sidecar.data, "--proxy-url", self.run["proxy_url"], *env_flags)
        printed = cli("env", "--format", "env", *flags)
        assert printed.returncode == 0, printed.stderr
        self.variables = dict(line.split("=", 1) for line in printed.stdout.splitlines())

    def __call__(self, *command):
        """What the command printed."""
        basics = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.home,
            env=basics | NO_MACHINE_SETTINGS | FAKE_KEYS | self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def python(self, program, *arguments):
        return self(sys.executable, PROGRAMS / program, *arguments)

    def has_shown(self, text):
        """Programs append what a stream gives them to this file, as it comes."""
        shown = self.home / "shown.txt"
        return shown.exists() and text in shown.read_text()

    def exchanges(self):
        return self.sidecar.exchanges(self.run)

    def report(self, ledger):
        self.sidecar.close_run(self.run)
        return self.sidecar.report(self.run, ledger)

    def consistent_report(self, ledger):
        report = self.report(ledger)
        assert (report["findings"], report["unknown"]) == ([], [])
        assert report["verdict"] == "consistent"
        return report
