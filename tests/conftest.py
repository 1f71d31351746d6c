import os
from datetime import UTC, datetime

import pytest

from harness import Sidecar, free_port
from seamwitness import times
from seamwitness.sink.clock import Clock
from upstream import Pki, Upstream
from world import World


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Pki(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def _servers(pki):
    with Upstream(pki) as tls, Upstream() as plain:
        yield tls, plain


@pytest.fixture(autouse=True)
def _forget_the_last_test(request):
    if "_servers" in request.fixturenames:
        for server in request.getfixturevalue("_servers"):
            server.clear()


@pytest.fixture
def upstream(_servers):
    """Stands in for port 443 of every host."""
    return _servers[0]


@pytest.fixture
def plain_upstream(_servers):
    """Stands in for port 80 of every host."""
    return _servers[1]


@pytest.fixture(scope="session")
def to_stand_ins(pki, _servers):
    """The flags that lead a sidecar to the two servers above, so that nothing leaves loopback."""
    tls, plain = _servers
    return [
        *("--upstream-ca", pki.ca_file),
        *("--connect-to", f":443:127.0.0.1:{tls.port}"),
        *("--connect-to", f":80:127.0.0.1:{plain.port}"),
    ]


@pytest.fixture(scope="session")
def sidecar(tmp_path_factory, to_stand_ins):
    """Shared, since a start takes a second or two. Each test has its own `run` in it."""
    # With this long a drain, a connection that any test left hanging makes the stop fail.
    flags = ["--drain-seconds=600", f"--connect-to=down.example:80:127.0.0.1:{free_port()}"]
    with Sidecar(tmp_path_factory.mktemp("shared"), *flags, *to_stand_ins) as shared:
        shared.open_run("first")
        yield shared
    assert shared.verify().returncode == 0
    assert "Traceback" not in shared.output


@pytest.fixture
def run(sidecar):
    """An open run of a new agent."""
    opened = sidecar.open_run(f"agent-{os.urandom(4).hex()}")
    yield opened
    sidecar.close_run(opened)


@pytest.fixture
def serve(tmp_path, to_stand_ins):
    """Starts sidecars of the test's own, with further flags."""
    started = []

    def start(*flags, **options):
        started.append(Sidecar(tmp_path / str(len(started)), *flags, *to_stand_ins, **options))
        return started[-1]

    yield start
    for own in started:
        own.stop()


@pytest.fixture
def world(tmp_path):
    made = World(tmp_path)
    yield made
    made.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture
def set_clock(monkeypatch):
    """Sets the clock of a sink in this process, where it then stands still."""

    def to(seconds):
        monkeypatch.setattr(times, "now", lambda: datetime.fromtimestamp(seconds, UTC))

    monkeypatch.setattr(Clock, "watch", lambda _: None)
    monkeypatch.setattr(Clock, "_machine_now", lambda _: times.now())
    return to
