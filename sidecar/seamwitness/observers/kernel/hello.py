"""What a connection's first packets say of it."""

import re
from contextlib import suppress

RANDOM_BYTES = 32
_RANDOM_AT = 11
_CONNECT = re.compile(rb"CONNECT (?:\[([0-9a-fA-F:.]+)\]|([\w.-]{1,253})):\d+ HTTP/1")
_NAME = re.compile(rb"[\w.-]{1,253}")


def random_of(payload: bytes) -> bytes | None:
    """Of a TLS ClientHello."""
    random = payload[_RANDOM_AT : _RANDOM_AT + RANDOM_BYTES]
    is_hello = payload[:2] == b"\x16\x03" and payload[5:6] == b"\x01"
    return random if is_hello and len(random) == RANDOM_BYTES else None


def server_name(hello: bytes) -> str | None:
    """None also if it lies beyond the first packet."""
    at = _RANDOM_AT + RANDOM_BYTES
    with suppress(IndexError):
        for width in (1, 2, 1):  # The session id, the cipher suites and the compression methods.
            at += width + _number(hello, at, width)
        at += 2
        while _number(hello, at, 2):
            at += 4 + _number(hello, at + 2, 2)
        size = _number(hello, at + 7, 2)
        if len(name := hello[at + 9 : at + 9 + size]) == size and _NAME.fullmatch(name):
            return name.decode().lower().removesuffix(".")
    return None


def tunnel_to(payload: bytes) -> str | None:
    asked = _CONNECT.match(payload)
    return (asked[1] or asked[2]).decode().lower() if asked else None


def _number(data: bytes, at: int, width: int) -> int:
    if at + width > len(data):
        raise IndexError
    return int.from_bytes(data[at : at + width])
