"""The API's named tokens: those in force, and which changes the sink accepts."""

import re
import secrets
from datetime import datetime
from typing import get_args

from seamwitness.log import rows

ROLES: tuple[rows.Role, ...] = get_args(rows.Role.__value__)
PREFIX = "swa_"
BUILT_IN = "built-in"
"""The name of the token that the settings give, or that is made in the data folder."""
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}"
MAX_TOKENS = 1000

type ApiTokens = dict[str, rows.ApiTokenAdded]
"""Those not revoked, by digest, oldest first."""


def new_api_token() -> str:
    """With 192 random bits, a plain digest gives nothing away, so no slow hash is needed."""
    return PREFIX + secrets.token_hex(24)


def changed(tokens: ApiTokens, row: rows.ApiTokenChange) -> ApiTokens:
    """A new mapping, since the API's threads read the old one without a lock."""
    others = {digest: token for digest, token in tokens.items() if token.name != row.name}
    return others | {row.token_sha256: row} if isinstance(row, rows.ApiTokenAdded) else others


def named(tokens: ApiTokens, name: str) -> rows.ApiTokenAdded | None:
    return next((token for token in tokens.values() if token.name == name), None)


def has_expired(row: rows.ApiTokenAdded | rows.Grant, now: datetime) -> bool:
    return row.expires is not None and row.expires <= now


def token_problem(row: rows.ApiTokenChange, tokens: ApiTokens, now: datetime) -> str | None:
    if row.name == BUILT_IN:
        return f"{BUILT_IN} is the sidecar's own token; `serve --no-built-in-token` turns it off"
    if not re.fullmatch(NAME_PATTERN, row.name):
        return "a token's name is 1 to 64 letters, digits, '.', '_', '@' or '-'"
    # Its request may have been let in before the revocation, and held back until after it.
    if row.token not in (None, BUILT_IN) and not named(tokens, row.token or ""):
        return "the token that asks for this has been revoked"
    earlier = named(tokens, row.name)
    if not isinstance(row, rows.ApiTokenAdded):
        missing = f"no token is named {row.name}; `seamwitness token list` shows them"
        return None if earlier else missing
    if earlier:
        return f"row {earlier.seq} has a token named {row.name}; revoke it, or take another name"
    if not re.fullmatch("[0-9a-f]{64}", row.token_sha256) or row.token_sha256 in tokens:
        return "the token's digest is malformed or in use"
    if row.expires and (row.expires.tzinfo is None or has_expired(row, now)):
        return "a token's expiry must lie in the future"
    if len(tokens) >= MAX_TOKENS:
        return f"at most {MAX_TOKENS:,} tokens may exist, expired ones included; revoke some"
    return None
