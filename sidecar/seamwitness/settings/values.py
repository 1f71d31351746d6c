"""The kinds of value that settings have, and how each is checked."""

from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import HostRule


def comma_separated(value: Any) -> Any:
    """Lists may be given as comma-separated text, once or several times."""
    if value is None:
        return []
    if isinstance(value, dict):
        return [f"{name}={item}" for name, item in value.items()]
    if not isinstance(value, (list, tuple)):
        value = [value]
    return [item.strip() for text in value for item in str(text).split(",") if item.strip()]


def to_pairs(value: Any) -> Any:
    pairs = [item.partition("=") for item in comma_separated(value)]
    if not all(name and equals for name, equals, _ in pairs):
        raise ValueError("give NAME=VALUE")
    return {name.strip(): item.strip() for name, _, item in pairs}


def parsed_by(parse: Any) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _existing_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError("no such file")
    return path


def known_format(name: str) -> None:
    # Imported late: only the processes that diff need the ledger readers.
    from seamwitness.ledgers import formats

    try:
        formats.chosen(name)
    except SeamwitnessError as error:
        raise ValueError(error) from None


def known_columns(columns: dict[str, str]) -> dict[str, str]:
    if columns:
        from seamwitness.ledgers import native, notes

        try:
            native.read([], notes.Notes(True, columns))
        except SeamwitnessError as error:
            raise ValueError(error) from None
    return columns


def requirable(name: str) -> None:
    from seamwitness.ledgers.claims import CLAIM_TYPES

    subject, _, field = name.partition(".")
    if subject not in CLAIM_TYPES or field not in CLAIM_TYPES[subject].__dataclass_fields__:
        raise ValueError("give a kind of claim and one of its fields, such as llm.model")


def http_url(text: str) -> str:
    with suppress(ValueError):  # Its message would quote the URL.
        url = urlsplit(text := text.strip())
        is_whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if is_whole and text.isprintable() and " " not in text:
            return text
    raise ValueError("give an http:// or https:// URL")


def witness_with_key(text: str) -> str:
    """With the key in place of its file, which a process that restarts may no longer find."""
    from seamwitness.log.policy import Witness

    key, url = Witness.parse(text)
    if not url:
        raise ValueError("give the witness's URL too, as KEY@URL")
    return f"{key.vkey}@{url}"


def webhook_key(secret: str) -> bytes:
    text = secret.strip().removeprefix("whsec_")
    with suppress(ValueError):
        if 24 <= len(key := b64decode(text + "=" * (-len(text) % 4), validate=True)) <= 64:
            return key
    raise ValueError(
        'give 24 to 64 bytes in base64, as from `echo "whsec_$(openssl rand -base64 32)"`'
    )


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
File = Annotated[Folder, AfterValidator(_existing_file)]
Port = Annotated[int, Field(ge=0, le=65535)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Seconds = Annotated[float, Field(gt=0, le=365 * 86400)]
Hosts = Annotated[list[Annotated[str, parsed_by(HostRule.parse)]], BeforeValidator(comma_separated)]
Pairs = Annotated[dict[str, str], BeforeValidator(to_pairs)]
