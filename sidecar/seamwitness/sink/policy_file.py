"""Follows the operator's policy file. A copy of the last good one outlasts a bad edit."""

import logging
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from seamwitness import layout, policies
from seamwitness.errors import SeamwitnessError, describe
from seamwitness.guards import policy as parsing
from seamwitness.guards.policy import Policy
from seamwitness.log import rows
from seamwitness.settings import Settings
from seamwitness.sink.guarding import Guarding
from seamwitness.sink.writer import Writer

logger = logging.getLogger(__name__)


class PolicyFile:
    def __init__(self, writer: Writer, guarding: Guarding, settings: Settings) -> None:
        """Raises if the file is bad, and there is no earlier policy to keep."""
        self.problem: str | None = None
        self._writer, self._guarding, self._folder = writer, guarding, settings.folder
        self._path = settings.policy
        self._seen = self._judged = self._look(settings.policy) if settings.policy else None
        if not settings.policy:
            if writer.state.guards.policy:
                logger.warning("there is no --policy any more, so its guards are off")
                writer.add(rows.Policy(), "sink")
            return
        with suppress(SeamwitnessError, OSError):
            guarding.policy = policies.in_force(self._folder, writer.state.guards.policy)
            guarding.find_kin()
        if not self._take(settings.policy) and guarding.policy.text is None:
            raise SeamwitnessError(self.problem)

    def refreshed(self) -> bool:
        """Whether there is a new policy. It must look the same twice, or may be half written."""
        if not self._path:
            return False
        before, self._seen = self._seen, self._look(self._path)
        if self._seen != before or self._seen == self._judged:
            return False
        self._judged = self._seen
        return self._take(self._path)

    def _look(self, path: Path) -> bytes | str:
        """Its bytes, or why there are none."""
        try:
            return policies.bytes_of(path)
        except OSError as error:
            return f"the policy cannot be read: {describe(error)}"

    def _take(self, path: Path) -> bool:
        try:
            if not isinstance(self._seen, bytes):
                raise SeamwitnessError(self._seen)
            policy = parsing.read(self._seen, path)
            self._use(policy)
        except (SeamwitnessError, OSError) as error:
            self.problem = describe(error)
            if self._guarding.policy.text is not None:
                logger.warning(
                    "keeping the policy as it was: %s", self.problem, extra={"event": "policy"}
                )
                digest = sha256(self._seen).hexdigest() if isinstance(self._seen, bytes) else None
                self._writer.add(rows.Policy(sha256=digest, rejected=True), "sink")
            return False
        self.problem = None
        logger.info("%s has %s rules", path, len(policy.rules), extra={"event": "policy"})
        return True

    def _use(self, policy: Policy) -> None:
        copy, current = self._folder.policy(policy.sha256 or ""), self._writer.state.guards.policy
        if not copy.exists():
            layout.make_private_folder(copy.parent)
            layout.replace(copy, (policy.text or "").encode())
        if not current or current.sha256 != policy.sha256:
            self._writer.add(rows.Policy(sha256=policy.sha256, rules=len(policy.rules)), "sink")
        self._guarding.policy = policy
        self._guarding.find_kin()
