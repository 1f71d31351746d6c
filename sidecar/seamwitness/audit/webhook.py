"""Announces each report that has new findings, as a Standard Webhook.

What is still to be sent follows from the log, so a restart loses nothing. It has its own thread,
and holds no lock while it waits for the receiver.
"""

import hmac
import logging
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from heapq import heappop, heappush, heapreplace
from itertools import takewhile
from typing import NamedTuple

import httpx2
import msgspec

from seamwitness import __version__
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.faults import where
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m

POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 15
LONGEST_PAUSE = 600
MAX_FINDINGS = 20
logger = logging.getLogger(__name__)


def signature(key: bytes, id: str, timestamp: int, body: bytes) -> str:
    signed = f"{id}.{timestamp}.".encode() + body
    return "v1," + b64encode(hmac.digest(key, signed, "sha256")).decode()


class _Attempt(NamedTuple):
    due: float
    report: int
    pause: float
    """Before the next, should this one fail."""


class Webhook:
    def __init__(
        self,
        settings: Settings,
        view: Callable[[], LogView],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._folder, self._view, self._clock = settings.folder, view, clock
        self._url, self._key = settings.webhook_url or "", settings.webhook_key()
        # Taken now, since the diff job may report before this thread has reached the sink.
        self._began = datetime.now(UTC)
        self._queue: list[_Attempt] = []
        self._newest = -1
        self._accepted: int | None = None
        """A report that the receiver has, whose row is still to be written."""
        self._tls = ssl.create_default_context()

    def run(self) -> None:
        said = None
        while True:
            try:
                while self.step():
                    said = None
            except SinkDownError:
                pass  # The supervisor and /healthz tell of that.
            except Exception as error:
                cause = str(error) if isinstance(error, SeamwitnessError) else where(error)
                if cause != said:
                    logger.warning("the webhook is waiting: %s", said := cause)
            time.sleep(POLL_SECONDS)

    def step(self) -> bool:
        """Makes the attempt that is most due, if any is. One that fails holds up no other."""
        if self._accepted is not None:
            client.ask(self._folder, m.Delivered(self._accepted))
            logger.info("the webhook announced report %s", self._accepted)
            self._accepted = None
        if not self._take_news():
            client.ask(self._folder, m.StartWebhook(self._began))
            return True
        if not self._queue or self._queue[0].due > self._clock():
            return False
        _, report, pause = self._queue[0]
        if failure := self._post(*self._message(report)):
            logger.warning("the webhook for report %s %s; next try in %d s", report, failure, pause)
            heapreplace(
                self._queue, _Attempt(self._clock() + pause, report, min(2 * pause, LONGEST_PAUSE))
            )
        else:
            self._accepted = heappop(self._queue).report
        return True

    def _take_news(self) -> bool:
        """False until the log says from when reports are announced."""
        with self._view().current() as view:
            known = view.state.announcements
            if not known.since:
                return False
            new = [*takewhile(lambda n: n > self._newest, reversed(known.undelivered))]
        for report in new:
            heappush(self._queue, _Attempt(float("-inf"), report, 1))
        self._newest = max(new, default=self._newest)
        return True

    def _message(self, number: int) -> tuple[str, bytes]:
        """Its id and its body, which are the same each time."""
        with self._view().current() as view:
            report = view.report(number)
            news = view.state.announcements.undelivered[number]
            log = view.state.origin
        new = list({f.id: f for f in report.findings if f.id in news.findings}.values())
        data = {
            "log": log,
            "report": number,
            "agent": report.scope.agent,
            "run": report.scope.run,
            "verdict": report.verdict,
            "isolated": report.isolated,
            "new_findings": len(new),
            "findings": new[:MAX_FINDINGS],
        }
        body = {"type": "report.discrepant", "timestamp": report.time, "data": data}
        # With the time, since a log that was restored from a copy gives numbers out again.
        name = sha256(f"{log} {number} {news.time.isoformat()}".encode()).hexdigest()
        return f"msg_{name[:32]}", msgspec.json.encode(body)

    def _post(self, id: str, body: bytes) -> str | None:
        """Why it failed, in words that quote neither the URL nor the answer."""
        now = int(time.time())
        headers = {
            "content-type": "application/json",
            "user-agent": f"seamwitness/{__version__}",
            "webhook-id": id,
            "webhook-timestamp": str(now),
            "webhook-signature": signature(self._key, id, now, body),
        }
        try:
            # No proxy from the environment, which may name ours with an agent's token.
            with httpx2.stream(
                "POST",
                self._url,
                content=body,
                headers=headers,
                verify=self._tls,
                timeout=TIMEOUT_SECONDS,
                trust_env=False,
            ) as answer:
                return None if answer.is_success else f"got status {answer.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            return (
                "met a certificate that is not trusted"
                if untrusted
                else f"failed with {type(error).__name__}"
            )
