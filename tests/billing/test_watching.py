"""`usage watch`, in this process."""

import gc
import socket
import sys
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from billing.provider import ADMIN, KEY, Provider
from evidence.bundling import serving
from seamwitness import cli
from seamwitness.cli import usage
from seamwitness.diff.billing.book import Book
from seamwitness.observers.billing import pulling
from seamwitness.sink import messages as m

PULLS = 3


@pytest.fixture
def provider(upstream):
    made = Provider()
    upstream.respond = made.respond
    return made


@pytest.fixture
def watch(world, provider, upstream, pki, tmp_path, monkeypatch, capsys):
    """Its exit code, or None if it still runs after some pulls, and its errors."""
    pauses, later = [], []

    def pause(seconds):
        pauses.append(seconds)
        provider.refusals += later
        later.clear()
        world.lifecycle.flush()
        if len(pauses) == PULLS:
            sys.exit(None)

    def watch(*more, since=("--since=5m",), after_a_pull=()):
        later.extend(after_a_pull)
        world.lifecycle.flush()
        (tmp_path / "admin.key").write_text(ADMIN)
        flags = [f"--data={world.settings.data}", f"--admin-key-file={tmp_path / 'admin.key'}"]
        flags += [f"--base-url=https://localhost:{upstream.port}", f"--upstream-ca={pki.ca_file}"]
        words = ["usage", "watch", "anthropic", KEY, "--lag=0s", *flags, *since, *more]
        monkeypatch.setattr(sys, "argv", ["seamwitness", *words])
        with pytest.raises(SystemExit) as exit:
            sys.exit(cli.main())
        return exit.value.code, capsys.readouterr().err

    monkeypatch.setattr(gc, "set_threshold", lambda _: None)
    monkeypatch.setattr(usage, "time", SimpleNamespace(sleep=pause))
    monkeypatch.setattr(pulling, "time", SimpleNamespace(sleep=lambda _: None))
    return watch


def billed(world):
    with world.view() as view:
        return view.history("default").billed


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_refusal_ends_it(watch, provider, upstream, status):
    provider.refusals = [(b"no", status)]
    code, errors = watch()
    assert (code, f"answered {status} (no)" in errors, len(upstream.seen)) == (2, True, 1)


def test_so_does_a_refusal_by_the_upstream_proxy(watch, plain_upstream):
    plain_upstream.respond = lambda peer: peer.answer(b"", 407)
    code, errors = watch(f"--upstream-proxy=127.0.0.1:{plain_upstream.port}")
    assert (code, "407" in errors, len(plain_upstream.seen)) == (2, True, 1)


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([(b"", 429)] * 5, "answered 429"),
        ([(b"", 503, {"retry-after": "600"})], "answered 503"),
        ([(b"{}", 200, {"date": formatdate(0, usegmt=True)})], "set the clock"),
    ],
)
def test_it_outlasts_what_can_pass(watch, world, provider, answers, cause):
    provider.refusals = [*answers]
    with serving(world):
        code, errors = watch()
    assert (code, cause in errors, bool(billed(world))) == (None, True, True)


@pytest.mark.parametrize("has_worked", [False, True])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((b"<html>maintenance</html>", 200), "not answer in JSON"),
        ((b'{"status": "maintenance"}', 200), "no usage report"),
        ((b'{"data": []}', 200, {}), "no Date"),
        ((b"", 302, {"location": "/maintenance"}), "answered 302"),
    ],
)
def test_what_is_no_report_ends_it_only_at_the_start(
    watch, world, provider, answer, cause, has_worked
):
    provider.refusals = [] if has_worked else [answer]
    with serving(world):
        code, errors = watch(after_a_pull=[answer])
    assert (code, errors.count(cause)) == (None if has_worked else 2, 1)


def test_it_waits_for_the_sink(watch):
    code, errors = watch()
    assert (code, errors.count("does not answer")) == (None, PULLS)


def test_it_waits_for_the_network(watch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        code, errors = watch(f"--base-url=https://127.0.0.1:{deaf.getsockname()[1]}")
    assert (code, errors.count("seamwitness: 127.0.0.1 cannot be reached")) == (None, PULLS)


def test_it_waits_for_the_agents_first_run(watch, world):
    world.operator.handle(m.AddAgent("new", "digest"))
    code, errors = watch("--agent=new", since=())
    assert (code, errors.count("no run yet")) == (None, PULLS)


def test_each_row_is_folded_once(watch, world, monkeypatch):
    folded, add = [], Book.add
    monkeypatch.setattr(Book, "add", lambda book, row: [folded.append(row.seq), add(book, row)])
    with serving(world):
        assert watch() == (None, "")
    assert folded == [row.seq for row in billed(world)] != []
