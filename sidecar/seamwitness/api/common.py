"""What the routes share: the sidecar behind them, paging, and how they answer."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Request, Response

from seamwitness.api import exchanges, shapes
from seamwitness.audit.erasing import Erased
from seamwitness.audit.inspection import Inspection
from seamwitness.audit.job import DiffJob
from seamwitness.audit.keys import LogKey
from seamwitness.audit.loading import Loader
from seamwitness.audit.state_view import StateView
from seamwitness.audit.view import LogView
from seamwitness.errors import SinkDownError
from seamwitness.evidence.witnessing.carrier import Carrier, Witnessing
from seamwitness.fleet.member import Member
from seamwitness.layout import DataFolder
from seamwitness.log.database import has_wal
from seamwitness.log.report import Report
from seamwitness.log.rows import Certificate
from seamwitness.log.store import Store
from seamwitness.review import guards
from seamwitness.review.desk import Desk
from seamwitness.review.model_view import ModelView
from seamwitness.review.person_view import PersonView
from seamwitness.review.provenance import Provenance
from seamwitness.review.receipts import Receipt
from seamwitness.runs.frames import Frame
from seamwitness.runs.spot_checks import Disagreement
from seamwitness.runs.state import State
from seamwitness.settings import Settings
from seamwitness.sink import client
from seamwitness.sink import messages as m


class Reader:
    """Of one log. A hub has one for each."""

    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self.settings, self.stopping = settings, stopping
        self.feeds = 0
        self._loader: Loader | None = None
        self._lock = threading.Lock()
        self._state: StateView | None = None
        self._state_lock = threading.Lock()

    def state(self) -> State:
        """Never waits for the view, and is as quick on a large log as on a small one."""
        return self.state_view().current()

    def state_view(self) -> StateView:
        with self._state_lock:
            self._state = self._state or StateView(self._opened_folder())
            return self._state

    def desk(self) -> Desk:
        return Desk(self.state_view())

    def view(self) -> LogView:
        return self.loader().view()

    def loader(self) -> Loader:
        """Opened on first use: in its own container, the API may start before the sink."""
        with self._lock:
            if self._loader is None:
                self._loader = Loader(self._opened_folder(), self.settings.history_rows)
            return self._loader

    def store(self) -> Store:
        """A connection of the caller's own, which does not wait for the view."""
        return Store.for_reading(self._opened_folder().log)

    def _opened_folder(self) -> DataFolder:
        folder = self.settings.folder
        # Without its WAL, a database would be opened as a copy that never changes.
        if not (folder.public_key.exists() and has_wal(folder.log) and has_wal(folder.content)):
            raise SinkDownError("the sink has not opened the log yet")
        return folder

    def log(self) -> AbstractContextManager[LogView]:
        return self.view().current()

    def flush(self) -> None:
        """Has a checkpoint cover every row, unless the sink is down."""
        with suppress(SinkDownError):
            self.ask(m.Flush())

    def ask(self, message: m.FromApi) -> m.Done:
        return client.ask(self.settings.folder, message)

    def close(self) -> None:
        """SQLite's connections would otherwise wait for the collector."""
        for reader in self._loader, self._state:
            if reader:
                reader.close()

    def hurry(self) -> None:
        """Sends the witnesses the newest checkpoint now, where this process can."""


class Sidecar(Reader):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, threading.Event())
        self.job = DiffJob(settings, settings.ledgers, self.view)
        self.carrier = Carrier(settings, self.store)
        self.member = Member(settings, self.store) if settings.hub else None
        self.certificates: list[Certificate] = []
        """The chain that the API serves."""

    def hurry(self) -> None:
        self.carrier.carry_now()


async def _reader(request: Request) -> Reader:
    reader: Reader = getattr(request.state, "reader", None) or request.app.state.sidecar
    return reader


async def _sidecar(request: Request) -> Sidecar:
    sidecar: Sidecar = request.app.state.sidecar
    return sidecar


@dataclass
class _Paging:
    cursor: Annotated[int, Query(description="The `next` of the page before.")] = -1
    limit: Annotated[int, Query(ge=1, le=1000)] = 100

    def page[T, U](
        self,
        things: Sequence[T],
        number: Callable[[T], int],
        wanted: Callable[[T], bool],
        shown: Callable[[T], U],
    ) -> Response:
        later = range(bisect_right(things, self.cursor, key=number), len(things))
        found = list(islice(filter(wanted, (things[i] for i in later)), self.limit + 1))
        after = str(number(found[-2])) if len(found) > self.limit else None
        return answer(shapes.Page([shown(thing) for thing in found[: self.limit]], after))


Behind = Annotated[Reader, Depends(_reader)]
Itself = Annotated[Sidecar, Depends(_sidecar)]
"""For the routes that no hub serves."""
Paging = Annotated[_Paging, Depends()]


def answer(value: object, status: int = 200, location: str | None = None) -> Response:
    headers = {"Location": location} if location else None
    return Response(msgspec.json.encode(value), status, headers, "application/json")


class Shapes:
    """For OpenAPI. FastAPI cannot describe msgspec's types by itself."""

    def __init__(self, *kinds: Any) -> None:
        self._kinds = (shapes.Problem, *kinds)
        self._references, self.schemas = msgspec.json.schema_components(
            self._kinds, ref_template="#/components/schemas/{name}"
        )

    def gives(
        self, shape: object, status: int = 200, *also: str
    ) -> dict[int | str, dict[str, Any]]:
        """A route's `responses`."""
        schema, problem = self._references[self._kinds.index(shape)], self._references[0]
        return {
            status: {
                "content": {"application/json": {"schema": schema}} | {media: {} for media in also}
            },
            "default": {
                "description": "A problem",
                "content": {"application/problem+json": {"schema": problem}},
            },
        }


SHAPES = Shapes(
    shapes.Health,
    shapes.Readiness,
    shapes.Inclusion,
    shapes.Consistency,
    exchanges.Exchange,
    shapes.Page[exchanges.Exchange],
    shapes.Page[exchanges.BatchResult],
    shapes.Run,
    shapes.OpenedRun,
    shapes.Page[shapes.Run],
    shapes.Certificates,
    shapes.Token,
    shapes.MadeToken,
    shapes.Page[shapes.Token],
    shapes.Ruling,
    shapes.Rule,
    shapes.Page[shapes.Rule],
    shapes.Acknowledgement,
    shapes.Page[shapes.Acknowledgement],
    Erased,
    Inspection,
    Report,
    shapes.Page[Report],
    Witnessing,
    LogKey,
    shapes.ClockReset,
    shapes.Page[LogKey],
    Frame,
    PersonView,
    ModelView,
    Provenance,
    Disagreement,
    Receipt,
    shapes.Page[Receipt],
    shapes.Draft,
    shapes.Written,
    shapes.Page[shapes.Queued],
    shapes.Grant,
    shapes.Page[shapes.Grant],
    guards.Status,
    guards.HoldInFull,
    guards.PinInFull,
    shapes.Page[guards.Account],
    shapes.Page[guards.Decision],
    shapes.Page[guards.Hold],
    shapes.Page[guards.Effect],
    shapes.Page[guards.Pin],
    shapes.Page[guards.Stop],
)
gives = SHAPES.gives
