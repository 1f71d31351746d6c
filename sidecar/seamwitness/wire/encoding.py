"""Hashes a body while undoing its content encoding, a bounded piece at a time."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import brotli
import zstandard

from seamwitness.log.rows import Body

_PIECE = 32 << 10
_MAX_LAYERS = 2


class _Layer(Protocol):
    whole: bool
    """The input so far ends where a compressed stream does."""

    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Gzip:
    def __init__(self) -> None:
        self._member = zlib.decompressobj()
        self.whole = True

    def _window(self, first: int) -> int:
        return zlib.MAX_WBITS | 16

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or not self.whole:
            if self.whole:
                self._member = zlib.decompressobj(self._window(data[0]))
            piece = self._member.decompress(data, _PIECE)
            self.whole = self._member.eof
            data = self._member.unused_data if self.whole else self._member.unconsumed_tail
            yield piece
            if not data and len(piece) < _PIECE:
                return


class _Deflate(_Gzip):
    def _window(self, first: int) -> int:
        # Servers send it both with and without zlib's header, which starts with method 8.
        return zlib.MAX_WBITS if first & 0x0F == 8 else -zlib.MAX_WBITS


class _Brotli:
    def __init__(self) -> None:
        self._stream = brotli.Decompressor()
        self.whole = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            piece = self._stream.process(data, output_buffer_limit=_PIECE)
            self.whole = self._stream.is_finished()
            yield piece
            if self.whole or (not piece and self._stream.can_accept_more_data()):
                return
            data = b""


class _Zstd:
    # The library takes no output limit. Four bytes give at most 128 KiB, so this gives 8 MiB.
    _STEP = 256

    def __init__(self) -> None:
        self._context = zstandard.ZstdDecompressor()
        self._frame = self._context.decompressobj()
        self.whole = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), self._STEP):
            step = data[start : start + self._STEP]
            while step:
                if self.whole:
                    self._frame = self._context.decompressobj()
                yield self._frame.decompress(step)
                self.whole = self._frame.eof
                step = self._frame.unused_data if self.whole else b""


_LAYERS: dict[str, Callable[[], _Layer]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}


class _OverflowError(Exception):
    pass


class Decoder:
    """Never raises: once decoding fails, it goes on hashing the bytes as they were sent.

    `allowance` gives the most bytes that a number of raw bytes may decode to.
    """

    def __init__(self, headers: Sequence[tuple[str, str]], allowance: Callable[[int], int]):
        names = [
            name
            for header, value in headers
            if header == "content-encoding"
            for name in value.lower().replace(",", " ").split()
            if name != "identity"
        ]
        self.unknown = len(names) > _MAX_LAYERS or any(name not in _LAYERS for name in names)
        self.broken = False
        self.overflowed = False
        self._layers = [] if self.unknown else [_LAYERS[name]() for name in reversed(names)]
        self._allowance = allowance
        self._raw, self._raw_size = hashlib.sha256(), 0
        self._decoded, self._sizes = hashlib.sha256(), [0] * len(self._layers)
        self._truncated = False

    def feed(self, raw: bytes) -> Iterator[bytes]:
        """The decoded pieces, all of which the caller must take."""
        offset = self._raw_size
        self._raw.update(raw)
        self._raw_size += len(raw)
        if not self._layers:
            # Clients pass an encoding that they do not know through, so it may be readable.
            yield raw
        elif not self.broken:
            try:
                yield from self._decode(raw, offset)
            except (zlib.error, brotli.error, zstandard.ZstdError, _OverflowError) as error:
                self.broken = True
                self.overflowed = isinstance(error, _OverflowError)

    def _decode(self, raw: bytes, offset: int) -> Iterator[bytes]:
        start = 0
        while start < len(raw):
            # The allowance grows at fixed offsets, so it does not depend on how bytes are split.
            boundary = ((offset + start) // _PIECE + 1) * _PIECE
            pieces: Iterable[bytes] = [raw[start : boundary - offset]]
            for depth in range(len(self._layers)):
                pieces = self._through(depth, pieces, self._allowance(boundary))
            for piece in pieces:
                self._decoded.update(piece)
                yield piece
            start = boundary - offset

    def _through(self, depth: int, pieces: Iterable[bytes], allowed: int) -> Iterator[bytes]:
        for data in pieces:
            for piece in self._layers[depth].feed(data):
                self._sizes[depth] += len(piece)
                if self._sizes[depth] > allowed:
                    raise _OverflowError
                if piece:
                    yield piece

    def close(self) -> None:
        """The sender says that this was all."""
        self._truncated = not all(layer.whole for layer in self._layers)

    def body(self) -> Body:
        encoded = self._raw_size > 0 and (self.unknown or self.broken or self._truncated)
        if encoded or not self._layers:
            return Body(sha256=self._raw.hexdigest(), size=self._raw_size, encoded=encoded)
        return Body(sha256=self._decoded.hexdigest(), size=self._sizes[-1])
