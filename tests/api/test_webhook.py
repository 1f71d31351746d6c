"""The webhook, stepped by hand against a real receiver. test_operator.py runs it whole."""

import json
import logging

import pytest

from harness import free_port
from replies import message
from seamwitness import settings
from seamwitness.audit import webhook
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.sink import client
from seamwitness.sink import messages as m

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
"""The example of the Standard Webhooks libraries."""


class Sender:
    def __init__(self, world, port):
        self.world, self.now, self.sink_is_up = world, 0, True
        self.url = f"http://user:hidden@127.0.0.1:{port}/hidden?hidden"
        self.restart()

    def restart(self):
        given = {
            "data": self.world.settings.data,
            "webhook_url": self.url,
            "webhook_secret": SECRET,
        }
        view = LogView(self.world.folder)
        self.webhook = webhook.Webhook(settings.Settings(**given), lambda: view, lambda: self.now)

    def ask(self, _, message):
        if not self.sink_is_up:
            raise SinkDownError("down")
        self.world.operator.handle(message)
        self.world.writer.commit()

    def work(self, later=0):
        self.now += later
        self.world.writer.commit()
        while self.webhook.step():
            pass


@pytest.fixture
def sender(world, plain_upstream, monkeypatch):
    made = Sender(world, plain_upstream.port)
    monkeypatch.setattr(client, "ask", made.ask)
    return made


def lie(world, *names):
    lines = [{"type": "tool", "name": name, "arguments": {}} for name in names]
    return world.report(*lines, record=True).id


def told(receiver):
    sent = [json.loads(seen.body)["data"] for seen in receiver.seen]
    return [(data["report"], [finding["name"] for finding in data["findings"]]) for data in sent]


def test_the_signature_is_that_of_the_published_example():
    key = settings.Settings(webhook_secret=SECRET).webhook_key()
    made = webhook.signature(
        key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}'
    )
    assert made == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_each_finding_is_announced_once_and_none_from_before(world, sender, plain_upstream):
    lie(world, "old")
    sender.restart()
    early = lie(world, "old", "a")  # Before the webhook has reached the sink.
    sender.work()
    lie(world, "a")
    lie(world)
    later = lie(world, "old", "a", "b")
    sender.work()
    sender.restart()
    sender.work()
    assert told(plain_upstream) == [(early, ["a"]), (later, ["b"])]


def test_it_backs_off_and_goes_on_after_a_restart(world, sender, plain_upstream):
    plain_upstream.respond = lambda peer: peer.answer(status=307, headers={"location": "/other"})
    lie(world, "a")
    counts = []
    for _ in range(8):
        sender.work(later=1)
        counts.append(len(plain_upstream.seen))
    assert counts == [1, 2, 2, 3, 3, 3, 3, 4]
    plain_upstream.respond = lambda peer: peer.answer(b"", status=204)
    sender.restart()
    sender.work()
    sender.work(later=10_000)
    assert len(plain_upstream.seen) == 5
    assert len({(s.path, s.headers["webhook-id"], s.body) for s in plain_upstream.seen}) == 1


def test_a_message_that_is_refused_holds_up_no_other(world, sender, plain_upstream):
    plain_upstream.respond = lambda p: p.answer(status=400 if b"poison" in p.seen.body else 200)
    first, _ = lie(world, "poison"), lie(world, "b")
    sender.work()
    assert [*world.writer.state.announcements.undelivered] == [first]


def test_what_was_accepted_is_not_sent_again_while_the_sink_is_down(world, sender, plain_upstream):
    sender.work()
    report = lie(world, "a")
    sender.sink_is_up = False
    with pytest.raises(SinkDownError):
        sender.work()
    sender.sink_is_up = True
    sender.work()
    assert len(plain_upstream.seen) == 1
    size = len(world.writer._rows)
    world.operator.handle(m.Delivered(report))
    assert (world.writer.state.announcements.undelivered, len(world.writer._rows)) == ({}, size)


def test_a_flood_of_findings_is_one_small_message(world, sender, plain_upstream):
    world.call(message())
    lie(world, *(f"tool{n}" for n in range(300)))
    sender.work()
    (seen,) = plain_upstream.seen
    assert json.loads(seen.body)["data"]["new_findings"] == 301
    assert len(seen.body) < 20_000


def test_a_failure_is_named_without_the_url(world, sender, upstream, caplog):
    sender.work()
    lie(world, "a")
    caplog.set_level(logging.INFO, "seamwitness")
    for address in (f"http://127.0.0.1:{free_port()}", f"https://localhost:{upstream.port}"):
        sender.url = f"{address}/hidden"
        sender.restart()
        sender.work()
    assert "failed with ConnectError" in caplog.text
    assert "a certificate that is not trusted" in caplog.text
    assert "hidden" not in caplog.text


def test_the_settings_keep_their_secrets(tmp_path):
    url, file = "https://a.example/hidden", tmp_path / "secret"
    file.write_bytes(f"\ufeff{SECRET}\r\n".encode())
    saved = settings.load({"webhook_url": url, "webhook_secret_file": file})
    typed = settings.load({"webhook_url": url, "webhook_secret": SECRET})
    assert saved.webhook_key() == typed.webhook_key()
    assert typed.sha256() == settings.load({}).sha256()
    file.write_text("hidden")
    for flags, cause in [
        ({"webhook_url": url}, "needs either"),
        ({"webhook_url": "a.example/hidden"}, "https://"),
        ({"webhook_url": "https://a.example:hidden/"}, "https://"),
        ({"webhook_secret": "whsec_hidden"}, "24 to 64 bytes"),
        ({"webhook_secret_file": file}, "24 to 64 bytes"),
    ]:
        with pytest.raises(SeamwitnessError, match=cause) as error:
            settings.load(flags)
        assert "hidden" not in str(error.value)
