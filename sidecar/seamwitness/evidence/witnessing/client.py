"""Talks to one witness, which may be slow or hostile. No message quotes what it said."""

import asyncio
import re
import ssl
import time
from contextlib import suppress
from dataclasses import replace
from typing import Self

import httpx2

from seamwitness import __version__
from seamwitness.evidence.witnessing.protocol import MAX_BYTES, Submission, origin_hash
from seamwitness.log.cosignatures import Cosignature, SignedCheckpoint
from seamwitness.log.notes import NoteError
from seamwitness.log.policy import Policy, Witness

TIMEOUT_SECONDS = 10
MAX_CLOCK_LEAD = 86400
_ADVICE = {
    403: "does not trust the key that signed the checkpoint; give it the current log.vkey",
    404: "does not know this log; give it log.vkey, and check the URL",
}


class WitnessError(Exception):
    """Its message continues the witness's name."""


class ConflictError(WitnessError):
    def __init__(self, size: int) -> None:
        super().__init__(f"says that it holds {size} rows")
        self.size = size


class InconsistentError(WitnessError):
    pass


class Client:
    def __init__(self, witness: Witness, timeout: float = TIMEOUT_SECONDS) -> None:
        self.key, self.url = witness
        self._timeout = timeout
        # No proxy from the environment, which may name ours with an agent's token.
        self._http = httpx2.AsyncClient(
            verify=ssl.create_default_context(),
            trust_env=False,
            timeout=None,
            headers={"user-agent": f"seamwitness/{__version__}", "accept-encoding": "identity"},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def add_checkpoint(self, submission: Submission) -> Cosignature:
        status, body = await self._ask("POST", "add-checkpoint", submission.body)
        if status == 409 and re.fullmatch(rb"(0|[1-9][0-9]{0,17})\n", body):
            if int(body) != submission.old_size:
                raise ConflictError(int(body))
            # Version 1.0.0 of the protocol answers so to another root of the same size.
            status = 422
        if status == 422:
            raise InconsistentError(
                f"says that the {submission.checkpoint.size} rows of this log do not extend"
                f" the {submission.old_size} that it holds"
            )
        if status != 200:
            raise WitnessError(_ADVICE.get(status, f"answered with status {status}"))
        try:
            return self._cosignature(
                SignedCheckpoint.parse(replace(submission.checkpoint, lines=()).note + body)
            )
        except NoteError:
            raise WitnessError("answered with something other than cosignatures") from None

    async def held(self, origin: str) -> SignedCheckpoint:
        """The newest that it cosigned. Whether the log signed it is for the caller to check."""
        status, body = await self._ask("GET", f"{origin_hash(origin)}/checkpoint")
        if status != 200:
            none = "shows no checkpoint of this log"
            raise WitnessError(none if status == 404 else f"answered with status {status}")
        try:
            checkpoint = SignedCheckpoint.parse(body)
        except NoteError:
            raise WitnessError("showed something other than a checkpoint") from None
        if checkpoint.origin != origin:
            raise WitnessError("showed a checkpoint of another log")
        # Lines in other witnesses' names are dropped, lest it make them look tampered with.
        own = f"— {origin} ".encode()
        lines = [line for line in checkpoint.lines if line.startswith(own)]
        return replace(checkpoint, lines=(*lines, self._cosignature(checkpoint).line))

    def _cosignature(self, checkpoint: SignedCheckpoint) -> Cosignature:
        try:
            found = self.key.cosignature(checkpoint)
        except NoteError:
            raise WitnessError("gave a cosignature that does not verify") from None
        if not found:
            raise WitnessError("did not cosign with the key that was given for it")
        if not 0 < found.time < time.time() + MAX_CLOCK_LEAD:
            raise WitnessError("gave a cosignature without a time, or over a day ahead")
        return found

    async def _ask(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        received = bytearray()
        try:
            # One limit for all of it, since an answer may come a byte at a time.
            async with (
                asyncio.timeout(self._timeout),
                self._http.stream(method, f"{self.url}/{path}", content=body) as answer,
            ):
                async for piece in answer.aiter_raw():
                    received += piece
                    if len(received) > MAX_BYTES:
                        raise WitnessError(f"answered with more than {MAX_BYTES // 1024} KiB")
        except TimeoutError:
            raise WitnessError(f"did not answer within {self._timeout:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise WitnessError("has a certificate that is not trusted") from None
            raise WitnessError(f"cannot be reached ({type(error).__name__})") from None
        return answer.status_code, bytes(received)


def held_checkpoints(policy: Policy | None, origin: str, timeout: float) -> list[bytes]:
    """What the witnesses hold of a log, leaving out those that do not say. It blocks."""

    async def held(witness: Witness) -> bytes | None:
        async with Client(witness, timeout) as client:
            with suppress(WitnessError):
                return (await client.held(origin)).note
        return None

    async def ask_all(witnesses: list[Witness]) -> list[bytes | None]:
        return await asyncio.gather(*(held(witness) for witness in witnesses if witness.url))

    return [note for note in asyncio.run(ask_all(policy.witnesses)) if note] if policy else []
