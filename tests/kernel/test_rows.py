"""What the sink makes of an observer's messages, and reports of those rows. It needs no root."""

import re
from ipaddress import ip_address

import pytest

from harness import cli
from kernel.rig import needs_clang
from replies import ASK, message
from seamwitness import wire
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.observers.kernel import building, cgroups, events
from seamwitness.observers.kernel.places import Places
from seamwitness.observers.kernel.trace import Trace
from seamwitness.sink import messages as m
from seamwitness.sink import tracers
from seamwitness.sink.tracing import KernelSession
from world import as_bytes, says

TO_PROVIDER = rows.Peer(address="192.0.2.1:443", server_name="api.anthropic.com")


def follow(world, **settings):
    """Leaves the world in a run that the observer has seen from its start."""
    world.close_run()
    session = KernelSession(world.writer, world.lifecycle)
    row = rows.Tracing(cgroup="/coder", **settings)
    assert session.handle(m.Follow("default", None, 7, row, False)) == m.Done()
    session.handle(m.Heard(met_proxy=True))
    world.open_run()
    return session


def judged(world, session, *lines, **terms):
    while isinstance(world.operator.handle(m.CloseRun(world.run)), m.Held):
        session.handle(m.Heard(is_all=True))
    return says(world.report(*lines, **terms))


def connection(port=443, **rest):
    return rows.Connection(protocol="tcp", address="192.0.2.9", port=port, **rest)


def call(reply, peer=TO_PROVIDER):
    facts = wire.read_request(
        "POST", "https", "api.anthropic.com", 443, "/v1/messages", [], as_bytes(ASK)
    )
    (reader := wire.ReplyReader(facts, 200, [])).feed(as_bytes(reply))
    reader.end(clean=True)
    end = rows.Response(outcome="complete", status=200, call=reader.summary().call, peer=peer)
    return [m.Stretch(1, facts.entries), m.Stretch(1, [rows.Entry(end)])]


def test_a_close_waits_for_what_was_seen_before_it(world):
    session = follow(world)
    world.call(reply := message())
    session.handle(m.Heard(is_all=True))
    assert world.operator.handle(m.CloseRun(world.run)) == m.Held()
    # That ring was emptied before the close was asked for.
    assert session.handle(m.Heard(is_all=True)) == m.Held()
    assert world.operator.handle(m.CloseRun(world.run)) == m.Held()
    assert session.handle(m.Heard(connections=[connection()] * 2, is_all=True)) == m.Done()
    assert judged(world, session, {"response": reply}) == ["unreported connection"]


def test_a_revocation_waits_for_nothing_and_says_so(world):
    session = follow(world)
    world.call(reply := message())
    session.handle(m.Heard(is_all=True))
    world.operator.handle(m.AddAgent("default", "another"))
    assert type(world.operator.handle(m.RevokeAgent("default"))) is m.Done
    assert says(world.report({"response": reply})) == ["gap kernel_behind"]


def test_a_connection_is_one_finding_though_the_observer_came_back(world):
    session = follow(world)
    session.handle(m.Heard(connections=[connection()]))
    session.end()
    session.handle(m.Follow("default", None, 7, rows.Tracing(cgroup="/coder"), True))
    session.handle(m.Heard(connections=[connection(), connection(inbound=True, from_proxy=True)]))
    assert judged(world, session).count("unreported connection") == 2


@pytest.mark.parametrize(
    "words", ["curl -u me:hunter2", "aws set aws_secret_access_key hunter2", "x --password hunter2"]
)
def test_a_secret_among_a_programs_arguments_is_masked(words):
    data = "\0".join(["/bin/x", *words.split(), ""]).encode()
    (trace := Trace()).process(events.Event(events.Kind.STARTED, 1, 1, 0, 0, 0, data))
    text = trace.take().content
    assert words.split()[-2] in text and "hunter2" not in text


def test_a_close_does_not_wait_for_ever(world, monkeypatch):
    monkeypatch.setattr(tracers, "PATIENCE_SECONDS", 0)
    session = follow(world)
    world.call(reply := message())
    assert judged(world, session, {"response": reply}) == ["gap kernel_behind"]


@pytest.mark.parametrize(
    ("alone", "heard", "said"),
    [
        (True, {}, ["unwitnessed llm"]),
        (True, {"dropped": {"buffer": 1}}, ["gap kernel_unsure", "gap kernel_dropped"]),
        (
            True,
            {"connections": [connection(unread="http2")]},
            ["gap kernel_unsure", "gap kernel_unread"],
        ),
        (False, {"dropped": {"buffer": 1}}, ["unwitnessed llm", "gap kernel_dropped"]),
    ],
)
def test_only_with_no_proxy_may_a_claim_lie_in_what_was_missed(world, alone, heard, said):
    session = follow(world, alone=alone)
    session.handle(m.Heard(stretches=call(reply := message()), **heard))
    assert judged(world, session, {"response": reply}, {"response": message("msg_2")}) == said


@pytest.mark.parametrize(("named", "said"), [(False, ["gap unknown_host"]), (True, [])])
def test_a_providers_name_is_not_enough_for_the_kernel(world, named, said):
    session = follow(world, alone=True)
    peer = rows.Peer(address="192.0.2.9:443", named=named)
    session.handle(m.Heard(stretches=call(reply := message(), peer)))
    assert judged(world, session, {"response": reply}, providers=["api.anthropic.com"]) == said


def test_a_flood_takes_few_rows_and_is_counted_in_full(world, monkeypatch):
    monkeypatch.setattr(tracers, "MAX_CONNECTIONS", 3)
    session, before = follow(world), world.writer.size
    for port in range(100):
        session.handle(m.Heard(connections=[connection(port)], dropped={"buffer": 10}))
    judged(world, session)
    assert world.writer.size - before == 3 + 2 * 2 + 2
    assert world.report().observers[-1].dropped == 1000 + 97


def test_a_connection_with_no_run_opens_one_and_another_open_run_is_not_accused(world):
    session, first = follow(world), world.run
    world.open_run()
    session.handle(m.Heard(connections=[connection()]))
    assert judged(world, session) == ["unreported connection", "gap no_calls"]
    world.run = first
    assert judged(world, session) == ["gap kernel_unsure", "gap no_calls"]
    session.handle(m.Heard(connections=[connection()]))
    (world.run,) = world.writer.state.runs
    assert judged(world, session) == ["unreported connection", "gap no_calls"]


def test_an_observer_that_dies_leaves_no_exchange_open(world):
    session = follow(world, alone=True)
    session.handle(m.Heard(stretches=call(message())[:1]))
    session.end()
    assert not world.writer.state.exchanges
    assert "gap kernel_open" in says(world.report())


def test_its_socket_takes_only_its_own_rows(world):
    session = follow(world, alone=True)
    grant = rows.Entry(rows.AgentAdded(token_sha256="mine"))
    session.handle(m.Heard(stretches=[m.Stretch(1, [grant])], trace=grant))
    session.handle(m.Heard(stretches=[m.Stretch(2, [*call(message())[0].entries, grant])]))
    assert not world.writer.state.named and not world.writer.state.exchanges
    assert "gap kernel_dropped" in judged(world, session)


@pytest.mark.parametrize(
    ("protocol", "address", "port", "inbound", "place"),
    [
        ("tcp", "127.0.0.1", 8080, False, "proxy"),
        ("udp", "127.0.0.1", 8080, False, "elsewhere"),
        ("tcp", "127.0.0.1", 8080, True, "elsewhere"),
        ("tcp", "127.0.0.1", 8081, False, "elsewhere"),
        ("udp", "127.0.0.11", 40123, False, "lookup"),
        ("udp", "203.0.113.53", 53, False, "elsewhere"),
        ("tcp", "198.51.100.7", 5432, False, "direct"),
        ("tcp", "203.0.113.1", 3000, True, "direct"),
    ],
)
def test_a_peer_is_judged_by_its_address(protocol, address, port, inbound, place):
    places = Places(["localhost:8080"], ["198.51.100.0/24", ":3000"])
    assert places.of(events.Peer(protocol, ip_address(address), port, inbound, "")) == place


@pytest.mark.parametrize(("proxies", "direct"), [(["localhost"], []), ([], ["*.example.com"])])
def test_a_rule_that_no_address_could_fit_is_refused(proxies, direct):
    with pytest.raises(SeamwitnessError, match="takes HOST"):
        Places(proxies, direct)


@pytest.mark.parametrize("name", ["/", "..", "a/../..", "own"])
def test_the_whole_machine_is_never_the_target(name, tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "root", lambda: tmp_path)
    monkeypatch.setattr(cgroups, "of_process", lambda _: "/own/below")
    with pytest.raises(SeamwitnessError, match="give a cgroup below"):
        cgroups.find(name, create=True)


@pytest.mark.parametrize(
    "flags", [["--no-proxy"], ["--direct=:22"], ["--kernel", "--no-proxy", "--isolate"]]
)
def test_flags_that_would_do_nothing_are_refused(flags, tmp_path):
    done = cli("run", *flags, "--", "true", HOME=str(tmp_path))
    assert (done.returncode, "need" in done.stderr, [*tmp_path.iterdir()]) == (2, True, [])


def test_the_kinds_are_numbered_as_in_the_probes():
    listed = re.search(r"enum kind \{(.*?)\}", (building.SOURCES / "events.h").read_text(), re.S)
    assert [*enumerate(re.findall(r"\w+", listed[1]))] == [(k.value, k.name) for k in events.Kind]


@needs_clang
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_probes_compile(machine, tmp_path):
    building.compile_to(tmp_path / "probes.o", machine)
    assert (tmp_path / "probes.o").read_bytes().startswith(b"\x7fELF")
