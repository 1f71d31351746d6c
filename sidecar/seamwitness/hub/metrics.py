"""What an alert needs, for Prometheus. It is of the database, so any copy gives the same."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import cast

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

from seamwitness.hub.access import Calling
from seamwitness.hub.logs import OF_TEAM
from seamwitness.hub.state import TheHub

router = APIRouter(tags=["fleet"])

_STATE = "CASE WHEN retired THEN 'retired' WHEN stopped THEN 'stopped' ELSE 'running' END"
_OPEN_ALARMS = "alarms JOIN logs ON logs.id = log AND cleared IS NULL"
_GAUGES = {
    "alarms": ("Open alarms.", "kind", f"kind, count(*) FROM {_OPEN_ALARMS}"),
    "sidecars": ("Logs that have joined.", "state", f"{_STATE}, count(*) FROM logs"),
    "rows": ("Rows held.", "state", f"{_STATE}, sum(size) FROM logs"),
}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(hub: TheHub, caller: Calling) -> Response:
    """Alarms, sidecars and rows, by team."""

    def collect() -> Iterator[GaugeMetricFamily]:
        for name, (about, label, source) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"seamwitness_hub_{name}", about, labels=["team", label])
            query = f"SELECT team, {source} WHERE {OF_TEAM} GROUP BY 1, 2"
            for *labels, value in db.execute(query, {"team": caller.team}):
                gauge.add_metric(labels, float(value))
            yield gauge

    with hub.database.connection() as db:
        text = generate_latest(cast(CollectorRegistry, SimpleNamespace(collect=collect)))
    return Response(text, media_type=CONTENT_TYPE_LATEST)
