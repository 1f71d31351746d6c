"""Puts a provider's real key in the place of an agent's placeholder.

Only where a provider looks for a credential: any other header, and a body, may be echoed.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mitmproxy import http

from seamwitness import policies
from seamwitness.errors import SeamwitnessError
from seamwitness.guards import rules
from seamwitness.guards.intent import Intent
from seamwitness.secret_files import read_secret
from seamwitness.watched import Watched
from seamwitness.wire import recognition

_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_MAKES_CREDENTIALS = re.compile(
    r"client_secrets|realtime/(transcription_)?sessions|auth_?tokens|api_?keys|/keys\b|oauth"
    r"|service_accounts|issuetoken|chatkit/sessions",
    re.IGNORECASE,
)
logger = logging.getLogger(__name__)


class Insertion(NamedTuple):
    placeholder: str
    secret: str
    headers: list[str]

    def insert(self, request: http.Request) -> None:
        for name in self.headers:
            request.headers[name] = (
                request.headers[name].removesuffix(self.placeholder) + self.secret
            )
        if not self.headers:  # Redirects and error pages repeat a URL.
            path, _, query = request.path.partition("?")
            rest = "&".join(pair for pair in query.split("&") if pair != f"key={self.placeholder}")
            request.path = f"{path}?{rest}" if rest else path
            request.headers["x-goog-api-key"] = self.secret


class ProviderKeys:
    def __init__(self, policy_file: Path) -> None:
        self._policy_file = policy_file
        self._files: dict[str, Watched[str]] = {}

    def load(self, keys: Sequence[rules.Key]) -> None:
        """So that a missing file is told at once, and not at the first refusal."""
        for rule in keys:
            self._secret(rule)

    def insertions(
        self, at_host: Sequence[rules.Key], request: http.Request, intent: Intent
    ) -> list[Insertion]:
        """Notes in the `intent` each rule that it takes, or cannot meet."""
        found = []
        for rule in at_host:
            spellings = (rule.stand_in, f"Bearer {rule.stand_in}", f"bearer {rule.stand_in}")
            names = (rule.header,) if rule.header else _HEADERS
            headers = [name for name in names if request.headers.get(name) in spellings]
            if not (headers or f"key={rule.stand_in}" in request.path.partition("?")[2].split("&")):
                continue
            intent.rules.append(rule.name)
            secret = self._secret(rule)
            if why := _misuse(rule, request) or (None if secret else "its key cannot be read"):
                intent.problems.append((rule.name, why))
            elif secret and not rule.observe:
                found.append(Insertion(rule.stand_in, secret, headers))
        return found

    def _secret(self, rule: rules.Key) -> str | None:
        if known := self._files.get(rule.file):
            return known.refreshed()
        path = policies.key_file(self._policy_file, rule.file)
        try:
            self._files[rule.file] = Watched(f"the key of {rule.name}", lambda _: _load(path), path)
        except SeamwitnessError as error:
            logger.error("the rule %s: %s", rule.name, error)
            return None
        return self._files[rule.file].value


def _load(path: Path) -> str:
    try:
        return read_secret(path)
    except ValueError as error:
        raise SeamwitnessError(f"{path}: {error}") from None


def _misuse(rule: rules.Key, request: http.Request) -> str | None:
    raw = request.path.partition("?")[0]
    paths = raw, recognition.normalise(raw)
    if request.scheme != "https":
        return "its key goes only over TLS, to a verified host"
    if request.method.upper() in ("TRACE", "TRACK"):
        return "the server would send its key back"
    if rule.path:
        return None if all(map(rule.path.fit, paths)) else "its key is not for this path"
    if any(map(_MAKES_CREDENTIALS.search, paths)):
        return "this route would give the agent a credential of its own"
    return None
