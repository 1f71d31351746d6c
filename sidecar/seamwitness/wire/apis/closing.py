"""Tells when streamed JSON has closed, reading each character once."""

import re

_SIGNIFICANT = re.compile(r'[{}\[\]"\\]')


class Closing:
    def __init__(self) -> None:
        self.closed = False
        self._depth = 0
        self._in_string = False
        self._escaped = -1
        """The position, in the piece being read, of a character that a backslash escapes."""

    def feed(self, piece: str) -> None:
        for match in _SIGNIFICANT.finditer(piece):
            if self.closed:
                return
            character = match[0]
            if match.start() == self._escaped:
                continue
            if character == '"':
                self._in_string = not self._in_string
            elif character == "\\":
                self._escaped = match.end()
            elif not self._in_string:
                self._depth += 1 if character in "{[" else -1
                self.closed = self._depth == 0
        self._escaped -= len(piece)
