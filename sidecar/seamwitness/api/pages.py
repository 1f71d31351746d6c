"""Gives the review pages what they need of the sidecar."""

from seamwitness.api import health
from seamwitness.api.access import Gate
from seamwitness.api.common import Sidecar
from seamwitness.errors import SinkDownError
from seamwitness.review.desk import Desk
from seamwitness.sink import client
from seamwitness.sink import messages as m
from seamwitness.web.backend import Health, Holder


class Backend:
    def __init__(self, sidecar: Sidecar, gate: Gate) -> None:
        self._sidecar, self._gate = sidecar, gate

    async def holder(self, token: bytes) -> Holder:
        return Holder(*await self._gate.admit(token, "read"))

    def desk(self) -> Desk:
        return self._sidecar.desk()

    def write(self, row: m.SignoffRow) -> int:
        return self._sidecar.ask(m.SignOff(row)).row

    def order(self, row: m.OrderRow) -> int:
        return self._sidecar.ask(m.GiveOrder(row)).row

    def flush(self) -> None:
        self._sidecar.flush()

    def health(self) -> Health:
        sidecar = self._sidecar
        warnings = [text for _, text in health.own_warnings(sidecar)]
        try:
            vitals = client.vitals(sidecar.settings.folder)
        except SinkDownError as error:
            return Health(str(error), warnings, None, sidecar.carrier.status())
        warnings = [*(text for _, text in vitals.warnings), *warnings]
        return Health(vitals.problem, warnings, vitals, sidecar.carrier.status())
