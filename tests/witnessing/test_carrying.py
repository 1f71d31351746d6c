"""A courier against witnesses that misbehave."""

import asyncio
import itertools
import time

import pytest

from seamwitness.evidence.witnessing.client import Client
from seamwitness.evidence.witnessing.courier import Courier, Log
from seamwitness.evidence.witnessing.protocol import Submission
from seamwitness.log.cosignatures import Cosigner, SignedCheckpoint
from seamwitness.log.policy import Witness
from seamwitness.log.store import Store
from seamwitness.sink import messages as m
from witnessing.kit import History, StandIn

KEY, NAMESAKE = Cosigner.generate("w.example"), Cosigner.generate("w.example")
OTHER = SignedCheckpoint.parse(History().note(1))


def cosigning(cosigner=KEY, at=1, checkpoint=None, before=b""):
    return lambda body: (
        200,
        [before, cosigner.cosign(checkpoint or Submission.parse(body).checkpoint, at)],
    )


def drip():
    while True:
        time.sleep(0.05)
        yield b"x"


def holding(size, otherwise):
    return lambda body: (
        otherwise(body) if body.startswith(b"old %d\n" % size) else (409, [b"%d\n" % size])
    )


@pytest.fixture
def carry(world):
    """Gives the courier's status after one attempt. `told` has what it sent to the sink."""
    world.writer.checkpoint()
    told = []
    log = Log(lambda: Store.for_reading(world.folder.log), told.append)
    with StandIn() as stand_in, asyncio.Runner() as runner:
        courier = Courier(Client(Witness(KEY.key, stand_in.url)), log)

        def attempt(answer, timeout=30):
            stand_in.answer, courier.client._timeout = answer, timeout
            told.clear()
            assert runner.run(courier.carry(log.newest())) == (courier.status.state == "ok")
            return courier.status

        attempt.told, attempt.log = told, log
        yield attempt


def test_nothing_of_a_faulty_answer_is_kept_or_quoted(carry, caplog):
    sizes = itertools.cycle([b"1\n", b"2\n"])
    for answer, cause in [
        (lambda _: (500, [b"\x1b[31mPWNED"]), "status 500"),
        (lambda _: (307, []), "status 307"),
        (lambda _: (403, []), "does not trust the key"),
        (lambda _: (404, []), "does not know this log"),
        (lambda _: (409, [b"-1\n"]), "status 409"),
        (lambda _: (409, [next(sizes)]), "keeps changing"),
        (lambda _: (200, []), "other than cosignatures"),
        (lambda _: (200, [b"\x1b[31mPWNED\n"]), "other than cosignatures"),
        (lambda _: (200, itertools.repeat(b"x" * 4096)), "more than 128 KiB"),
        (cosigning(NAMESAKE), "did not cosign with the key"),
        (cosigning(checkpoint=OTHER), "does not verify"),
        (cosigning(checkpoint=OTHER, before=OTHER.note), "other than cosignatures"),
        (cosigning(at=0), "without a time"),
        (cosigning(at=2**62), "over a day ahead"),
    ]:
        status = carry(answer)
        assert (status.state, status.size, carry.told) == ("failing", 0, []), cause
        assert cause in status.error
    assert "did not answer within" in carry(lambda _: (200, drip()), timeout=0.3).error
    assert "PWNED" not in caplog.text and len(caplog.records) == 4  # Failures 1, 2, 4 and 8.

    newest = carry.log.newest()
    status = carry(holding(2, cosigning(before=NAMESAKE.cosign(newest, 1))))
    assert (status.state, status.size, status.failures, status.error) == ("ok", 3, 0, None)
    assert carry.told == [m.AddCosignature(3, KEY.key.vkey, KEY.cosign(newest, 1))]


def test_a_witness_that_is_ahead_or_refuses_is_an_alarm_until_it_cosigns(carry, world, caplog):
    origin = carry.log.newest().origin
    unsigned = SignedCheckpoint.parse(OTHER.note.replace(b"log.example", origin.encode()))
    shown = unsigned.note + KEY.cosign(unsigned, 1)
    for answer, cause in [
        (lambda _: (409, [b"999\n"]), "holds 999 rows, and this log has 3"),
        (holding(2, lambda _: (422, [])), "do not extend the 2"),
        (lambda _: (409, [b"3\n"]), "do not extend the 3"),
    ]:
        status = carry(lambda body, answer=answer: answer(body) if body else (200, [shown]))
        assert status.state == "alarm" and cause in status.alarm
        assert carry.told == [m.Mark(shown)]
        assert isinstance(world.operator.handle(carry.told[0]), m.Denied)  # Only its word.
        assert carry(lambda _: (500, [])).state == "alarm"
        assert carry(cosigning()).alarm is None
    assert caplog.text.count("ALARM: witness w.example") == 3

    assert carry(holding(0, cosigning())).state == "ok"
    assert "it has lost its state" in caplog.text
