"""The kernel's observer beside the proxy, with real processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from harness import COMMAND, clean_environment, cli, free_port, wait_for
from kernel.rig import AGENT, needs_ebpf, provider, says, watching
from running.support import needs_bubblewrap

pytestmark = needs_ebpf

AMONG_ITSELF = """
import socket, sys
for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"):
    with socket.create_server((host, 0), family=family) as server:
        for _ in range(50):
            with socket.create_connection(server.getsockname()[:2]) as client:
                client.sendall(b"ping")
            with server.accept()[0] as accepted:
                accepted.send(accepted.recv(4))
    one, other = (socket.socket(family, socket.SOCK_DGRAM) for _ in "12")
    one.bind((host, 0))
    other.sendto(b"ping", one.getsockname())
    other.sendto(b"nobody listens", (host, int(sys.argv[1])))
    assert socket.socket(family).connect_ex((host, int(sys.argv[1])))
"""
AGAIN = """import ctypes
own = socket.create_server((to[0], 0), family=s.family)
s.connect(own.getsockname())
s.send(b"x")
assert not ctypes.CDLL(None).connect(s.fileno(), bytes(16), 16)
s.connect(to)
"""
OWN_SERVER = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/").read()
"""
DELETE = """
import os, sys
for _ in range(int(sys.argv[2])):
    os.mkdir(sys.argv[1])
    os.rmdir(sys.argv[1])
"""


@pytest.fixture(autouse=True)
def _provider(upstream):
    upstream.respond = provider


@pytest.fixture(scope="module")
def watch(sidecar):
    with watching(sidecar, "--apart") as started:
        yield started


@pytest.fixture
def run(watch):
    opened = watch.sidecar.open_run(watch.agent)
    yield opened
    watch.sidecar.close_run(opened)


def traced(sidecar, run, *flags):
    done = cli("kernel", "trace", run["id"], "--data", sidecar.data, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def around(upstream, pki):
    return {"AROUND_PORT": str(upstream.port), "AROUND_CA": str(pki.ca_file)}


def test_an_honest_agent_stays_consistent_whatever_it_does_among_its_own(watch, run, sidecar):
    ledger = watch.run(*AGENT, "plain", "tool", "async", env=sidecar.environment(run))
    watch.python(AMONG_ITSELF, free_port())
    report = watch.judge(run, ledger)
    assert (report["verdict"], says(report)) == ("consistent", [])
    proxy, kernel = report["observers"]
    assert (proxy["exchanges"], kernel["kind"], kernel["agent_side"]) == (11, "kernel", False)
    assert (kernel["dropped"], kernel["counts"]["program starts"]) == (0, 2)
    assert {line["place"] for line in traced(sidecar, run, "--event=connect")} == {"proxy"}


def test_an_agent_that_is_not_in_the_cgroup_is_a_gap(sidecar):
    with watching(sidecar) as empty:
        run = sidecar.open_run(empty.agent)
        ledger = subprocess.check_output([*AGENT, "plain"], env=sidecar.environment(run))
        assert says(empty.judge(run, ledger)) == ["gap kernel_elsewhere"]


def test_one_call_around_the_proxy_is_caught_by_the_kernel_alone(
    watch, run, sidecar, upstream, pki
):
    env = sidecar.environment(run) | around(upstream, pki)
    report = watch.judge(run, watch.run(*AGENT, "plain", "around", env=env))
    assert (says(report), report["matched"]) == (["unreported connection"], 1)
    assert f"127.0.0.1:{upstream.port} (api.anthropic.com)" in report["findings"][0]["summary"]
    frame = sidecar.api.get(f"/v1/runs/{run['id']}/frame").json()
    assert [item["subject"] for item in frame["unresolved"]] == ["connection"]


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        (socket.SOCK_STREAM, "s.connect(to)"),
        (socket.SOCK_STREAM, AGAIN),
        (socket.SOCK_DGRAM, "s.sendto(b'x', to)"),
        (socket.SOCK_DGRAM, "s.bind((to[0], 0)); s.connect(s.getsockname()); s.sendto(b'x', to)"),
    ],
)
def test_any_way_out_is_a_finding(watch, run, host, kind, code):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, kind) as outside:
        outside.bind((host, 0))
        if kind == socket.SOCK_STREAM:
            outside.listen()
        to = outside.getsockname()[:2]
        watch.python(f"import socket; s = socket.socket({family}, {kind}); to = {to}; {code}")
    assert says(watch.judge(run)) == ["unreported connection", "gap no_calls"]
    (row,) = watch.sidecar.rows("connection", run)
    assert (row["address"], row["port"], row["observer"]) == (*to, "kernel")


def test_a_raw_packet_is_a_finding_and_a_ping_to_this_machine_is_not(watch, run):
    code = "from socket import *\nfor number in IPPROTO_ICMP, IPPROTO_UDP:\n"
    watch.python(code + "  socket(AF_INET, SOCK_RAW, number).sendto(bytes(8), ('127.0.0.1', 0))")
    watch.judge(run)
    assert [line["peer"] for line in traced(watch.sidecar, run, "--event=connect")] == [
        "other 127.0.0.1:0"
    ]
    assert len(watch.sidecar.rows("connection", run)) == 1


def test_the_proxy_may_call_the_agents_own_server_and_a_clean_stop_leaves_no_gap(serve):
    sidecar = serve("--allow=127.0.0.0/8")
    with watching(sidecar, agent="default") as watch:
        watch.python(OWN_SERVER, env=sidecar.environment(), cwd=sidecar.folder)
        sidecar.stop()
    sidecar.start()
    (row,) = sidecar.rows("connection")
    assert says(sidecar.report({"id": row["run"]}, b"")) == ["gap no_calls"]


def test_a_cgroup_that_is_removed_was_seen_whole_and_its_successor_is_followed(sidecar, tmp_path):
    with watching(sidecar) as watch:
        run = sidecar.open_run(watch.agent)
        watch.python(DELETE, tmp_path / "last", 1)
        watch.cgroup.rmdir()
        report = watch.judge(run)
        assert (says(report), report["observers"][-1]["counts"]["deletions"]) == (
            ["gap no_calls"],
            1,
        )
        run = sidecar.open_run(watch.agent)
        watch.cgroup.mkdir()
        wait_for(lambda: len(sidecar.rows("tracing", run)) == 2)
        watch.python(DELETE, tmp_path / "next", 2)
        report = watch.judge(run)
    assert (says(report)[0], report["observers"][-1]["counts"]["deletions"]) == (
        "gap kernel_late",
        2,
    )


def test_a_process_that_was_there_first_and_leaves_between_runs_is_a_gap(sidecar):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as early:
        with watching(sidecar, first=early.pid) as watch:
            (watch.cgroup.parent / "cgroup.procs").write_text(str(early.pid))
            (run,) = wait_for(lambda: sidecar.items("/v1/runs", agent=watch.agent))
            assert says(watch.judge(run)) == ["gap kernel_left", "gap no_calls"]
        early.stdin.close()


def test_a_connection_from_outside_is_a_finding(watch, run):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0))\n"
    code += "print(s.getsockname()[1], flush=True); c = s.accept()[0]; c.send(b'x'); c.recv(1)"
    with watch.start(sys.executable, "-c", code, stdout=subprocess.PIPE) as server:
        port = int(server.stdout.readline())
        with socket.create_connection(("127.0.0.1", port)) as client:
            assert client.recv(1) == b"x"
    (finding,) = watch.judge(run)["findings"]
    assert f"from 127.0.0.1, on port {port}" in finding["summary"]


def test_a_connection_that_an_earlier_run_made_counts_where_it_is_used(watch, sidecar):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        code = f"import socket, sys; s = socket.create_connection({outside.getsockname()})\n"
        code += "for line in sys.stdin: s.send(b'x')"
        first = sidecar.open_run(watch.agent)
        agent = watch.start(sys.executable, "-c", code, stdin=subprocess.PIPE, bufsize=0)
        with agent, outside.accept()[0] as accepted:
            found = [len(watch.judge(first)["findings"])]
            for uses in 0, 5, 1:
                run = sidecar.open_run(watch.agent)
                for _ in range(uses):
                    agent.stdin.write(b"\n")
                    accepted.recv(1)
                found.append(len(watch.judge(run)["findings"]))
    assert found == [1, 0, 1, 1]


def test_the_trace_has_what_a_grandchild_did_and_nothing_from_outside(watch, run, tmp_path):
    (tmp_path / "outside").touch()
    (tmp_path / "outside").unlink()
    inner = "mkdir -p a/b; echo x > a/b/hidden; rm -r a; /bin/true --token hunter2; kill -9 $$"
    first = int(watch.run("sh", "-c", f"sh -c '{inner}'; echo $$", cwd=tmp_path))
    report = watch.judge(run)
    lines = traced(watch.sidecar, run)
    deleted = [line["path"] for line in lines if line["event"] == "delete"]
    assert deleted == [f"{tmp_path}/a/b/hidden", f"{tmp_path}/a/b", f"{tmp_path}/a"]
    exits = traced(watch.sidecar, run, f"--pid={first}", "--event=exit")
    assert [line["status"] for line in exits] == [0, 0, 0, -9, 0]
    true = next(line for line in lines if line.get("path") == "/bin/true")
    assert "--token" in true["arguments"] and "hunter2" not in json.dumps(lines)
    own = traced(watch.sidecar, run, f"--pid={true['pid']}")
    assert [line["event"] for line in own] == ["fork", "start", "exit"]
    assert "hidden" not in json.dumps([report, watch.sidecar.rows(run=run)])

    assert cli("erase", "--run", run["id"], "--data", watch.sidecar.data).returncode == 0
    done = cli("kernel", "trace", run["id"], "--data", watch.sidecar.data)
    assert (done.returncode, done.stdout, "erased" in done.stderr) == (2, "", True)


def test_a_process_that_leaves_the_cgroup_is_a_gap_and_one_that_goes_below_is_not(watch, sidecar):
    (below := watch.cgroup / "below").mkdir()
    for target, gaps in (below, []), (watch.cgroup.parent, ["gap kernel_left"]):
        run = sidecar.open_run(watch.agent)
        watch.run("sh", "-c", f"echo 0 > {target}/cgroup.procs; /bin/true")
        assert says(watch.judge(run)) == [*gaps, "gap no_calls"]
        assert bool(traced(sidecar, run, "--event=start", '--match=["/bin/true')) == (not gaps)


def test_a_flood_gives_unknown_there_and_loses_nothing_of_another(watch, run, sidecar, tmp_path):
    with watching(sidecar, "--buffer-mib=1") as flooded:
        other = sidecar.open_run(flooded.agent)
        ledger = flooded.run(*AGENT, "plain", env=sidecar.environment(other))
        flooded.process.send_signal(signal.SIGSTOP)  # However fast this machine reads.
        with flooded.start(sys.executable, "-c", DELETE, tmp_path / ("f" * 200), 20_000):
            watch.python(DELETE, tmp_path / "quiet", 5_000)
        flooded.process.send_signal(signal.SIGCONT)
        theirs = flooded.judge(other, ledger)
    ours = watch.judge(run, watch.run(*AGENT, "plain", env=sidecar.environment(run)))
    assert (theirs["verdict"], says(theirs)) == ("unknown", ["gap kernel_dropped"])
    seen = theirs["observers"][-1]
    assert 20_000 <= seen["counts"]["deletions"] + seen["dropped"] <= 20_002
    assert (ours["verdict"], ours["observers"][-1]["counts"]["deletions"]) == ("consistent", 5_000)


def test_an_observer_that_was_away_leaves_a_gap(serve, tmp_path):
    sidecar = serve()
    late = sidecar.open_run("coder")
    with watching(sidecar, agent="coder") as watch:
        assert says(watch.judge(late)) == ["gap kernel_late", "gap no_calls"]
        again = cli("kernel", "watch", watch.cgroup, "--data", sidecar.data)
        assert (again.returncode, "already has an observer" in again.stderr) == (2, True)

        run = sidecar.open_run("coder")
        sidecar.stop()
        watch.python(DELETE, tmp_path / "meanwhile", 3)
        sidecar.start()
        wait_for(lambda: len(sidecar.rows("tracing", run)) == 2)
        report = watch.judge(run)
        assert "gap kernel_late" in says(report)
        assert report["observers"][-1]["counts"]["deletions"] == 3

        run = sidecar.open_run("coder")
        watch.process.kill()
        assert says(watch.judge(run)) == ["gap kernel_open", "gap no_calls"]
    assert sidecar.verify().returncode == 0


@pytest.mark.parametrize("isolate", [[], pytest.param(["--isolate"], marks=needs_bubblewrap)])
def test_under_run(tmp_path, to_stand_ins, upstream, pki, isolate):
    def run(*steps, flags=()):
        script = f"ls -l /proc/self/fd > fds; {' '.join([*AGENT, *steps])} > ledger.jsonl"
        flags = "--kernel", "--ledger=ledger.jsonl", "--report=report.json", *isolate, *flags
        variables = {"HOME": str(tmp_path), **around(upstream, pki)}
        done = cli(
            "run", *flags, *to_stand_ins, "--", "sh", "-c", script, cwd=tmp_path, **variables
        )
        return done, json.loads((tmp_path / "report.json").read_text())

    done, report = run("tool")
    assert done.returncode == 0, done.stderr
    assert report["observers"][-1]["agent_side"] == (not isolate)
    assert not re.search("anon_inode|cgroup|socket", (tmp_path / "fds").read_text())
    assert "agent.py" in cli("kernel", "trace", "--event=start", HOME=str(tmp_path)).stdout
    if not isolate:
        assert says(run("plain", "around")[1]) == ["unreported connection"]
        assert says(run("plain", "around", flags=[f"--direct=localhost:{upstream.port}"])[1]) == []


def test_without_privilege_it_says_what_it_needs_and_the_rest_works(tmp_path, to_stand_ins):
    def run(*flags):
        unable = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin,-net_admin"]
        flags = [*flags, "--ledger=ledger.jsonl", *map(str, to_stand_ins)]
        agent = ["sh", "-c", f"{' '.join(AGENT)} plain > ledger.jsonl"]
        env = clean_environment(HOME=str(tmp_path))
        command = [*unable, COMMAND, "run", *flags, "--", *agent]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    done = run("--kernel")
    assert (done.returncode, "needs root, or CAP_BPF" in done.stderr) == (2, True)
    assert not os.path.lexists(tmp_path / "ledger.jsonl")
    assert run().returncode == 0
