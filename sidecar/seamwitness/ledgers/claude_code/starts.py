"""Notices two starts of the client that write to one transcript, as from two terminals.

Each then states its totals as if the other had never run, and no line says whose it is.
"""

from seamwitness.ledgers.claude_code.lines import ByModel


class Starts:
    def __init__(self) -> None:
        self.overlap = False
        self._begun = self._ended = 0
        self._by_request: dict[str | None, int] = {}
        self._stated: ByModel | None = None
        """The last totals, until a request follows them."""

    def request(self, id: str, base: str | None, is_new: bool) -> None:
        self._begun += is_new
        self._by_request[id], self._stated = self._begun, None
        self.builds_on(base)

    def builds_on(self, request: str | None) -> None:
        self.overlap |= self._by_request.get(request, self._begun) < self._begun

    def totals(self, by_model: ByModel) -> None:
        """Other totals than the last, with no request between, are of a start that was idle."""
        self.overlap |= self._ended < self._begun and self._stated not in (None, by_model)
        self._ended, self._stated = self._ended + 1, by_model
