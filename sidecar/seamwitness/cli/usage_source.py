"""The options that say where a key's usage records come from."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from seamwitness import times
from seamwitness.cli.common import (
    PATH,
    row_progress,
)
from seamwitness.hosts import HostRule
from seamwitness.log import rows
from seamwitness.secret_files import read_secret
from seamwitness.settings import Settings

_LAGS = {"anthropic": "15m", "anthropic-analytics": "0s", "openai": "1h"}
_KEY_ID = re.compile(r"(?!sk-)[\w-]{1,64}", re.ASCII)


@dataclass
class Source:
    """Where a key's records come from, as the flags say."""

    settings: Settings
    blank: rows.Billed
    admin_key: str | None
    file: Path | None
    base_url: str | None
    width: str
    lag: timedelta

    def get(self, since: datetime | None, until: datetime | None = None) -> rows.Billed:
        from seamwitness.observers.billing import exports, pulling

        source, key_id = self.blank.source, self.blank.key_id
        if self.file:
            got = exports.read(self.file, source, key_id, since, until, self.lag)
        else:
            assert self.admin_key and since
            until = min(filter(None, (until, times.now() - self.lag)))
            puller = pulling.Puller(
                self.settings, source, key_id, self.width, self.base_url, self.admin_key
            )
            seconds = max(1, int((until - since).total_seconds()))
            with row_progress("Pulling", seconds) as progress:
                got = puller.pull(since, until, progress)
        billed = replace(self.blank, since=got.since, until=got.until, width=got.width)
        return replace(
            billed, buckets=got.buckets, began=since if since and since > got.since else None
        )


def parsed(parse: Callable[[Any], Any]) -> Callable[..., Any]:
    def callback(_: click.Context, __: click.Parameter, given: Any) -> Any:
        try:
            return None if given is None else parse(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def span(text: str) -> timedelta:
    if (found := times.parse_span(text)) > timedelta(days=31):
        raise ValueError("give at most 31d")
    return found


def past(text: str) -> datetime:
    """A time, or a span before now."""
    try:
        is_span = text.endswith(tuple("smhd"))
        return times.now() - times.parse_span(text) if is_span else times.parse_time(text)
    except (ValueError, OverflowError):
        raise ValueError("give a time such as 2026-03-01T12:00:00Z, or a span such as 2h") from None


def _key_id(text: str) -> str:
    if not _KEY_ID.fullmatch(text):
        raise ValueError("give the key's id, such as apikey_01… or key_…, and not the key")
    return text


def _base_url(text: str) -> str:
    if (url := urlsplit(text)).scheme != "https" or not url.hostname or url.port == 0:
        raise ValueError("the admin key travels only over https://")
    return text


def _admin_key(path: Path) -> str:
    if not re.fullmatch(r"[!-~]+", key := read_secret(path)):
        raise ValueError("it must hold the key alone")
    return key


def _fingerprint(path: Path) -> str:
    return sha256(read_secret(path).encode()).hexdigest()


def with_source(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.argument("provider", type=click.Choice(list(_LAGS)))
    @click.argument("key_id", callback=parsed(_key_id))
    @click.option("--agent", help="Whose key it is.  [default: the only agent]")
    @click.option(
        "--admin-key-file",
        "admin_key",
        type=PATH,
        callback=parsed(_admin_key),
        help="Holds the key that may read the provider's reports.",
    )
    @click.option(
        "--key-file",
        "credential",
        type=PATH,
        callback=parsed(_fingerprint),
        help="Holds the key as the agent sends it, so that calls with others do not count.",
    )
    @click.option(
        "--gateway",
        multiple=True,
        metavar="HOST",
        callback=parsed(lambda hosts: [host for host in hosts if HostRule.parse(host)]),
        help="A host that passes the agent's calls on to the provider.",
    )
    @click.option(
        "--since",
        metavar="TIME",
        callback=parsed(past),
        help="From when the key was the agent's alone.  [default: its first run]",
    )
    @click.option(
        "--width",
        type=click.Choice(["1m", "1h", "1d"]),
        default="1m",
        show_default=True,
        help="Of the time buckets to pull.",
    )
    @click.option(
        "--lag",
        metavar="SPAN",
        callback=parsed(span),
        help="After which a bucket is settled.  [default: by provider]",
    )
    @click.option(
        "--base-url", metavar="URL", callback=parsed(_base_url), help="In place of the provider's."
    )
    @functools.wraps(command)
    def call(
        settings: Settings,
        provider: rows.BillingSource,
        key_id: str,
        admin_key: str | None,
        credential: str | None,
        gateway: list[str],
        width: str,
        lag: timedelta | None,
        base_url: str | None,
        file: Path | None = None,
        **options: Any,
    ) -> Any:
        if bool(admin_key) == bool(file):
            raise click.UsageError("give either --admin-key-file or, to `check`, --file")
        now, lag = times.now(), times.parse_span(_LAGS[provider]) if lag is None else lag
        blank = rows.Billed(source=provider, key_id=key_id, since=now, until=now, width=0)
        blank.credential, blank.hosts, blank.from_file = credential, [*gateway], bool(file)
        return command(Source(settings, blank, admin_key, file, base_url, width, lag), **options)

    return call
