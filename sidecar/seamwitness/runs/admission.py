"""Whose traffic this is, and whether it may pass."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from seamwitness.runs.state import OpenRun, State

DEFAULT_AGENT = "default"
AGENT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
"""Safe in a URL, a shell and as a folder's name."""
HANDOVER_GRACE = timedelta(minutes=10)
"""A client writes its totals at exit, which may follow the close of its run."""

type Credentials = tuple[str, str]
"""The name in a proxy URL, and the digest of its token."""


def new_token() -> str:
    return "swt_" + secrets.token_hex(24)


def token_digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()


@dataclass(slots=True, frozen=True)
class Admission:
    agent: str | None = None
    run: OpenRun | None = None
    refusal: str | None = None
    anonymous: bool = False


def admit(
    state: State, credentials: Credentials | None, *, allow_anonymous: bool, require_run: bool
) -> Admission:
    agent = DEFAULT_AGENT
    if credentials:
        agent, digest = credentials
        token = state.tokens.get(digest)
        if token is None or token.agent != agent:
            return Admission(refusal="wrong_token")
        if token.run:
            own = state.runs.get(token.run)
            return Admission(agent, own, None if own else "run_closed")
    elif state.named and not allow_anonymous:
        return Admission(refusal="no_token")
    run = state.current_run(agent)
    if require_run and not (run and run.by_operator):
        return Admission(agent, refusal="no_run")
    return Admission(agent, run, anonymous=not credentials and bool(state.named))


def may_hand_over(state: State, credentials: Credentials | None, now: datetime) -> bool:
    token = state.tokens.get(credentials[1]) if credentials else None
    if not (credentials and token and token.agent == credentials[0]):
        return False
    closed = state.closed.get(token.run or "")
    return closed is None or now < closed + HANDOVER_GRACE
