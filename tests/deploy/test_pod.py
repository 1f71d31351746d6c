"""Plays the kubelet: runs the manifests' commands and probes, with their mounts, in bubblewrap."""

import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from deploy.manifests import ROOT, containers, pod, tool, variables
from harness import free_port, jsonl, wait_for

# As sidecar/Dockerfile leaves them.
IMAGE_FOLDERS = ["/data/ca", "/data/received", "/data/sockets/proxy", "/certs", "/ledgers/default"]
IMAGE_VARIABLES = {
    "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
    "HOME": "/tmp",
    "SEAMWITNESS_DATA": "/data",
    "SEAMWITNESS_CERTS": "/certs",
}
SYSTEM = ["/usr", "/bin", "/lib", "/lib64", "/etc"]


class Pod:
    def __init__(self, name, folder, ports, added, shown=()):
        self.spec, self.containers = pod(name), containers(name)
        self.folder, self.ports, self.added, self.shown = folder, ports, added, shown
        self.running = {}

    def volume(self, mount):
        """Root's, and writable only through the pod's fsGroup."""
        path = self.folder / mount["name"] / mount.get("subPath", "")
        if not path.exists():
            path.mkdir(parents=True)
            os.chown(path, 0, self.spec["securityContext"].get("fsGroup", 0))
            path.chmod(0o2775)
        return path

    def popen(self, name, command, **options):
        container, user = self.containers[name], self.spec["securityContext"]
        group = user.get("fsGroup", user["runAsGroup"])
        mounts = sorted(container["volumeMounts"], key=lambda mount: mount["mountPath"])
        line = [tool("bwrap"), "--die-with-parent", "--unshare-pid", "--as-pid-1", "--chdir", "/"]
        line += ["--dev", "/dev", "--proc", "/proc"]
        for path in IMAGE_FOLDERS:
            line += ["--dir", path]
        for mount in mounts:
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            line += [how, self.volume(mount), mount["mountPath"]]
        code = [sys.base_prefix, sys.prefix, ROOT / "sidecar", ROOT / "addons"]
        for path in map(Path, (*SYSTEM, *code, *self.shown)):
            line += ["--dir", path.parent, "--ro-bind-try", path, path]
        line += ["--remount-ro", "/", "setpriv", f"--reuid={user['runAsUser']}"]
        line += [f"--regid={user['runAsGroup']}", f"--groups={group}"]
        given = variables(container).items()
        environment = IMAGE_VARIABLES | {k: v.replace("0.0.0.0", "127.0.0.1") for k, v in given}
        environment |= self.added.get(name, {})
        return subprocess.Popen([*line, *command], env=environment, text=True, **options)

    def exec(self, name, *command):
        process = self.popen(name, command, stdout=subprocess.PIPE)
        output = process.communicate()[0]
        return subprocess.CompletedProcess(command, process.returncode, output)

    def passes(self, name, kind):
        assert self.running[name].poll() is None
        probe = self.containers[name].get(f"{kind}Probe")
        if not probe:
            return True
        if "exec" in probe:
            return self.exec(name, *probe["exec"]["command"]).returncode == 0
        with suppress(OSError, httpx2.TransportError):
            if get := probe.get("httpGet"):
                url = f"http://127.0.0.1:{self.ports[get['port']]}{get['path']}"
                return httpx2.get(url, trust_env=False).status_code < 400
            socket.create_connection(("127.0.0.1", self.ports[probe["tcpSocket"]["port"]])).close()
            return True
        return False

    def all_pass(self, kind):
        return all(self.passes(name, kind) for name in self.running)

    def start(self):
        for name, container in self.containers.items():
            if container in self.spec["containers"] or "restartPolicy" in container:
                self.running[name] = self.popen(name, container["command"])
                wait_for(lambda name=name: self.passes(name, "startup"))
            else:
                assert self.exec(name, *container["command"]).returncode == 0
        wait_for(lambda: self.all_pass("readiness"))

    def terminate(self, name):
        psutil.Process(self.running[name].pid).children()[0].terminate()

    def stop(self, *names):
        for name in names or reversed(list(self.running)):
            self.terminate(name)
            assert self.running[name].wait(30) == 0
            del self.running[name]

    def kill(self):
        for process in self.running.values():
            if process.poll() is None:
                for child in psutil.Process(process.pid).children():
                    child.kill()
            process.wait()


@pytest.fixture
def sidecar_pod(tmp_path, pki, upstream):
    if os.geteuid() != 0:
        pytest.skip("needs root, to give volumes and processes the manifests' owners")
    ports = {"proxy": free_port(), "api": free_port()}
    common = {f"SEAMWITNESS_{role.upper()}_PORT": str(port) for role, port in ports.items()}
    added = {
        "api": common
        | {
            "SEAMWITNESS_PROXY_ADDRESS": f"127.0.0.1:{ports['proxy']}",
            "SEAMWITNESS_REPORT_SECONDS": "0.2",
            "SEAMWITNESS_SETTLE_SECONDS": "0",
        },
        "proxy": common
        | {
            "SEAMWITNESS_UPSTREAM_CA": str(pki.ca_file),
            "SEAMWITNESS_CONNECT_TO": f":443:127.0.0.1:{upstream.port}",
        },
    }
    made = Pod("sidecar", tmp_path / "sidecar", ports, added, [pki.ca_file])
    try:
        made.start()
        yield made
    finally:
        made.kill()


def enrol(sidecar):
    """The two commands of docs/kubernetes.md."""
    command = "seamwitness env coder --format env --ca-file /certs/ca.pem"
    lines = sidecar.exec("api", *command.split()).stdout.splitlines()
    ca = sidecar.exec("proxy", "cat", "/certs/ca.pem").stdout
    return dict(line.split("=", 1) for line in lines), ca


def fetch(environment, ca):
    trust = ssl.create_default_context(cadata=ca)
    with httpx2.Client(proxy=environment["HTTPS_PROXY"], verify=trust, timeout=30) as client:
        return client.get("https://a.example/").text


def test_a_stop_lets_an_exchange_finish_and_the_next_pod_goes_on(sidecar_pod, upstream):
    environment, ca = enrol(sidecar_pod)
    arrived, answers = threading.Event(), []

    def answer_once_the_proxy_drains(peer):
        arrived.set()
        time.sleep(1.5)
        peer.answer(b"late")

    upstream.respond = answer_once_the_proxy_drains
    (agent := threading.Thread(target=lambda: answers.append(fetch(environment, ca)))).start()
    assert arrived.wait(30)
    sidecar_pod.stop("proxy", "sink")
    agent.join()
    assert answers == ["late"]
    # The API, which is left to carry the last rows, can still read them.
    last = sidecar_pod.exec("api", "seamwitness", "checkpoint")
    assert last.returncode == 0
    sidecar_pod.stop()

    sidecar_pod.start()
    assert sidecar_pod.exec("proxy", "cat", "/certs/ca.pem").stdout == ca
    (sidecar_pod.folder / "api-tmp" / "kept").write_text(last.stdout)
    command = "seamwitness verify /data --key /data/log.vkey --checkpoint /tmp/kept"
    assert sidecar_pod.exec("api", *command.split()).returncode == 0
    find = ["find", "/data", "-name", "log.key"]
    assert [n for n in sidecar_pod.containers if sidecar_pod.exec(n, *find).stdout] == ["sink"]


def test_probes_write_no_row_and_blame_only_the_sink_when_it_is_down(sidecar_pod):
    def refusals():
        count = "SELECT count(*) FROM rows WHERE body LIKE '%refus%'"
        script = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))"
        return sidecar_pod.exec("sink", "python", "-c", script, "/data/log.db", count).stdout

    assert sidecar_pod.all_pass("liveness")
    sidecar_pod.stop("sink")
    assert refusals() == "(0,)\n"
    assert sidecar_pod.all_pass("liveness")
    assert not sidecar_pod.passes("api", "readiness")
    assert not sidecar_pod.passes("proxy", "readiness")
    probe = sidecar_pod.containers["sink"]["livenessProbe"]["exec"]["command"]
    assert sidecar_pod.exec("sink", *probe).returncode == 1


def test_the_example_agent_is_checked_and_hands_its_ledger_over(sidecar_pod, tmp_path):
    environment, ca = enrol(sidecar_pod)
    agent = Pod("example-agent", tmp_path / "agent", {}, {})
    agent.added = dict.fromkeys(agent.containers, environment)
    (agent.volume({"name": "certs"}) / "ca.pem").write_text(ca)
    doctor = [*agent.containers["doctor"]["command"], "--probe"]
    assert agent.exec("doctor", *doctor, f"127.0.0.1:{free_port()}").returncode == 0
    with socket.create_server(("127.0.0.1", 0)) as way_out:
        address = f"127.0.0.1:{way_out.getsockname()[1]}"
        assert agent.exec("doctor", *doctor, address).returncode == 1

    assert fetch(environment, ca) == "ok"
    line = jsonl({"type": "llm", "response_id": "msg_made_up"})
    write = 'umask 077; printf %s "$0" > /ledger/ledger.jsonl'
    assert agent.exec("agent", "sh", "-c", write, line).returncode == 0
    agent.running["pusher"] = agent.popen("pusher", agent.containers["pusher"]["command"])
    try:
        wait_for(lambda: list(sidecar_pod.folder.glob("data/received/coder/*")))
        agent.stop()
    finally:
        agent.kill()
    # The API started before there was a log, and its diff job still finds it.
    report = ["seamwitness", "report", "--json"]
    wait_for(lambda: "msg_made_up" in sidecar_pod.exec("api", *report).stdout)
