"""The kernel's observer on a cgroup that the test makes, with nothing in it but its own agents."""

import ctypes.util
import gzip
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from harness import COMMAND, clean_environment, wait_for
from replies import message, message_events, tool_use
from seamwitness.observers.kernel import cgroups

AGENT = [sys.executable, str(Path(__file__).with_name("agent.py"))]
needs_clang = pytest.mark.skipif(
    not (shutil.which("clang") and Path("/usr/include/bpf/bpf_helpers.h").exists()),
    reason="needs clang and libbpf-dev",
)
needs_ebpf = pytest.mark.skipif(
    needs_clang.args[0]
    or os.geteuid() != 0
    or not (ctypes.util.find_library("bpf") and Path("/sys/kernel/btf/vmlinux").exists()),
    reason="needs root, clang, libbpf-dev and a kernel with BTF",
)


def provider(peer):
    """Answers as the request's last message asks."""
    asked = json.loads(peer.seen.body)
    said, id = str(asked["messages"][-1]["content"]), os.urandom(6).hex()
    tools = [tool_use(f"toolu_{id}", command="ls")] * said.startswith("tool")
    text = os.urandom(3 << 20).hex() if said.startswith("large") else "Hi"
    reply = message(f"msg_{id}", *tools, text=text)
    if said == "gzip":
        headers = {"content-encoding": "gzip", "content-type": "application/json"}
        return peer.answer(gzip.compress(json.dumps(reply).encode()), headers=headers)
    return peer.stream(message_events(reply)) if asked.get("stream") else peer.answer(reply)


def trusting(pki):
    """Lets the observer check the stand-in's certificate, without naming it as a provider."""
    return ["--allow=127.0.0.0/8", f"--upstream-ca={pki.ca_file}"]


def direct(upstream, pki):
    """An agent's variables for a stand-in that it reaches with no proxy."""
    return {"SSL_CERT_FILE": str(pki.ca_file), "PROVIDER_PORT": str(upstream.port)}


class Watch:
    def __init__(self, sidecar, cgroup, process, agent):
        self.sidecar, self.cgroup, self.process, self.agent = sidecar, cgroup, process, agent

    def start(self, *command, env=None, **options):
        enter = partial((self.cgroup / "cgroup.procs").write_text, "0")
        env = env or clean_environment()
        return subprocess.Popen(list(map(str, command)), env=env, preexec_fn=enter, **options)

    def run(self, *command, **options):
        """What it prints."""
        with self.start(*command, stdout=subprocess.PIPE, **options) as process:
            output = process.communicate(timeout=90)[0]
        assert process.returncode == 0
        return output

    def python(self, code, *arguments, **options):
        return self.run(sys.executable, "-c", code, *arguments, **options)

    def judge(self, run, ledger=b""):
        self.sidecar.close_run(run)
        return self.sidecar.report(run, ledger)


@contextmanager
def watching(sidecar, *flags, agent=None, first=None):
    """`first` is a process of the test's own that is in the cgroup before the observer."""
    agent = agent or f"agent-{os.urandom(4).hex()}"
    with cgroups.temporary() as cgroup:
        if first:
            (cgroup / "cgroup.procs").write_text(str(first))
        command = [COMMAND, "kernel", "watch", cgroup, "--agent", agent, "--data", sidecar.data]
        output = sidecar.folder / f"{cgroup.name}.txt"
        with output.open("w") as said:
            process = subprocess.Popen([*command, *flags], env=clean_environment(), stderr=said)
        try:
            wait_for(lambda: process.poll() is not None or "Watching" in output.read_text())
            assert process.poll() is None, output.read_text()
            yield Watch(sidecar, cgroup, process, agent)
        finally:
            process.terminate()
            process.wait(30)
    assert "Traceback" not in output.read_text(), output.read_text()


def says(report):
    findings = [f"{one['kind']} {one['subject']}" for one in report["findings"]]
    return findings + [f"gap {note['rule']}" for note in report["unknown"]]
