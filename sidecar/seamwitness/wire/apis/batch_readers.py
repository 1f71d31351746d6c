"""What the readers of every provider's batches share."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from seamwitness.log import rows
from seamwitness.wire import canonical, limits
from seamwitness.wire.apis.base import Api, Reader
from seamwitness.wire.fields import Json
from seamwitness.wire.masking import Masker

_MAX_IDS = 8
_MAX_WAITING_ROWS = 20_000
"""Those of one JSON value, or of all that one compressed chunk expands to."""


class BatchReader(Reader):
    """Reads a batch's description, as a submission, a poll or a cancellation returns it.

    A POST whose route has no `{id}` is a submission. `note` may give its `size`.
    """

    def __init__(self, api: str, masker: Masker) -> None:
        super().__init__(api, masker)
        self.understood = False
        self.model = ""
        self.results = 0
        self._ids: list[str] = []
        self._status = ""
        self._size: int | None = None

    def body(self, value: Any) -> None:
        reply = self.mapping(value)
        self.read_batch(reply)
        if reply.get("error") and not self.understood:
            self.abort(reply["error"])

    def read_batch(self, reply: Json) -> None:
        raise NotImplementedError

    def describe(self, batch_id: Any, status: Any, size: Any, files: Iterable[Any] = ()) -> None:
        if batch_id := self.string(batch_id):
            self.understood = True
            self._ids = [batch_id, *filter(None, map(self.string, files))][:_MAX_IDS]
            self._status = self.string(status)
            # Until it has read the input, a provider counts none.
            self._size = self.count(size) or None

    def inline(self, results: Any) -> Iterator[Json]:
        """Results inside a description. Each one's canonical bytes stand for its line."""
        for result in self.mappings(results):
            self.event_data = canonical.canonical(result)
            yield result

    def add_result(
        self,
        api: Api | None,
        reply: Any,
        status: int = 200,
        request_id: Any = None,
    ) -> None:
        """Gives the rows of one request's reply, or of its `{"error": ...}`, and keeps nothing.

        `api` is None if the reply does not show it.
        """
        if len(self.entries) >= _MAX_WAITING_ROWS:
            self.fail(limits.TOO_LARGE)
            return
        reader = api.reader(api.name, self.masker) if api else Reader(self.api, self.masker)
        succeeded = 200 <= status < 300
        if not succeeded:
            reader.abort(reply.get("error") or reply if isinstance(reply, dict) else None)
        elif api:
            reader.body(reply)
            reader.close()
        call = reader.call()
        call.request_id = self.name(self.string(request_id))
        call.service_tier = "batch"
        result = rows.BatchResult(
            item=self.results, status=status, body=self.event_body(), call=call
        )
        if succeeded:
            empty = api is None or reader.lacks_facts(status, streamed=False)
            result.unparsed = reader.fault or (limits.NO_FACTS if empty else None)
        for entry in reader.entries:
            if isinstance(entry.row, rows.ToolCall):
                entry.row.item = self.results
        self.entries += [*reader.entries, rows.Entry(result, reader.excerpt())]
        self.results += 1

    def lacks_facts(self, status: int, streamed: bool) -> bool:
        return not (self.understood or self.error)

    def step(self) -> Literal["submit", "status", "results"]:
        if self.results:
            return "results"
        submits = self.context.method == "POST" and "id" not in self.context.parts
        return "submit" if submits else "status"

    def call(self) -> rows.Call:
        call, step = super().call(), self.step()
        in_path = self.context.parts.get("id")
        ids = [self.masker.field(id) for id in self._ids or ([in_path] if in_path else [])]
        size = self.results if step == "results" else self.context.noted.get("size", self._size)
        call.batch = rows.Batch(step=step, ids=ids, size=size, status=self.name(self._status))
        call.model = self.name(self.model)
        if self._ids:
            call.response_id = ids[0]
        return call


def each_once(tools: Iterable[Any]) -> list[Any]:
    """The tools of a batch, however many of its requests offer each."""
    return list({canonical.fingerprint(tool): tool for tool in tools}.values())


class ResultsReader(BatchReader):
    """Reads JSON Lines of results. The route's `{id}` names the batch, or the file."""

    def expects_lines(self) -> bool:
        return True

    def may_end(self, resumable: bool) -> bool:
        return True

    def step(self) -> Literal["results"]:
        return "results"

    def body(self, value: Any) -> None:
        line, before = self.mapping(value), self.results
        self.read_line(line)
        if self.results > before:
            self.understood = True
            return
        self.fail(limits.WRONG_SHAPE)
        if line.get("error"):
            self.error = self.error or self._error_code(line["error"])

    def read_line(self, line: Json) -> None:
        """Calls `add_result`, unless the line is no result."""
        raise NotImplementedError
