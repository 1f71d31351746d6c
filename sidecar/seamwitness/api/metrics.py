"""Prometheus metrics. Each scrape asks the sink, and none reads the log through."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from fastapi import APIRouter, Response
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from seamwitness import __version__
from seamwitness.api import shapes
from seamwitness.api.common import Itself, Sidecar, gives
from seamwitness.errors import SinkDownError
from seamwitness.evidence.witnessing.carrier import Witnessing
from seamwitness.log.rows import Certificate
from seamwitness.refusals import REASONS
from seamwitness.sink import client, greeting
from seamwitness.sink import messages as m

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
router = APIRouter(tags=["operations"])


@router.get(
    "/metrics",
    response_class=Response,
    responses=gives(shapes.Problem) | {200: {"content": {"text/plain": {}}}},
)
def metrics(sidecar: Itself) -> Response:
    """In Prometheus's text format. Without a sink, `seamwitness_sink_up` is 0."""
    return Response(generate_latest(_Scrape(sidecar)), media_type=MEDIA_TYPE)


class _Scrape:
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar = sidecar

    def collect(self) -> Iterator[Metric]:
        sidecar, vitals, misfit = self._sidecar, None, False
        try:
            vitals = client.vitals(sidecar.settings.folder)
        except SinkDownError as error:
            misfit = isinstance(error, greeting.MisfitError)
        misfit |= bool(vitals and vitals.misfit)
        builds = {("api", __version__): 1} | ({("sink", vitals.version): 1} if vitals else {})
        yield _gauges("build_info", "Each role's release.", ("role", "version"), builds)
        yield _gauge("sink_up", "Whether the sink answers and fits the API.", vitals is not None)
        yield _gauge("misfit", "Whether the API or a proxy does not fit the sink.", misfit)
        yield _gauge("diff_job_up", "0 while it can report on no agent.", not sidecar.job.trouble)
        yield from _of_witnesses(sidecar.carrier.status())
        yield _of_certificates([*(vitals.certificates if vitals else ()), *sidecar.certificates])
        if vitals:
            yield from _of_traffic(vitals)
            yield from _of_log(vitals)
            yield from _of_room(vitals)


def _of_traffic(vitals: m.Vitals) -> Iterator[Metric]:
    yield _gauge("workers", "Proxy workers that can record.", vitals.workers)
    yield _gauge("open_runs", "Runs that are open.", vitals.open_runs)
    yield _gauge("open_exchanges", "Exchanges that have not ended.", vitals.open_exchanges)
    outcomes = ("complete", "incomplete", "refused")
    yield _counters("exchanges", "Exchanges that ended.", "outcome", outcomes, vitals.exchanges)
    yield _counters("refusals", "What was turned away.", "reason", REASONS, vitals.refusals)
    decided = ("allowed", "refused", "held", "observed")
    yield _counters(
        "decisions", "Those with a row of their own.", "outcome", decided, vitals.decisions
    )
    waiting = {(kind,): count for kind, count in vitals.waiting.items()}
    yield _gauges("guards_waiting", "What waits for a person.", ("kind",), waiting)
    verdicts = ("consistent", "unknown", "discrepant")
    yield _counters("reports", "Reports that were recorded.", "verdict", verdicts, vitals.reports)


def _of_log(vitals: m.Vitals) -> Iterator[Metric]:
    yield _gauge("sink_start_timestamp_seconds", "When the counters began.", vitals.started)
    yield _gauge("log_rows", "Rows in the log.", vitals.log_rows)
    yield CounterMetricFamily("seamwitness_rows", "Rows that were added.", vitals.new_rows)
    yield CounterMetricFamily("seamwitness_row_bytes", "Their size, with text.", vitals.stored)
    yield _gauge("checkpoint_rows", "Rows under the newest checkpoint.", vitals.checkpoint_rows)
    yield _gauge("checkpoint_age_seconds", "It grows in an idle log.", vitals.checkpoint_age)
    yield _gauge("clock_lead_seconds", "The log's time less the machine's.", vitals.clock_lead)
    yield _gauge("clock_jumps", "Jumps of the machine's clock in the log.", vitals.clock_jumps)
    bounds, counts = zip(*vitals.commits, strict=True)
    yield HistogramMetricFamily(
        "seamwitness_commit_seconds",
        "The time that a group of rows took to become durable.",
        list(zip(map(floatToGoString, bounds), accumulate(counts), strict=True)),
        vitals.commit_seconds,
    )


def _of_room(vitals: m.Vitals) -> Iterator[Metric]:
    used = {(agent,): rows for agent, rows, _ in vitals.quotas}
    limits = {(agent,): limit for agent, _, limit in vitals.quotas if limit}
    yield _gauges("quota_used_rows", "In the last 24 hours.", ("agent",), used)
    yield _gauges("quota_limit_rows", "The quota, as the disk allows it.", ("agent",), limits)
    yield _gauge("disk_free_bytes", "On the log's disk.", vitals.disk_free)
    yield _gauge("disk_size_bytes", "Of the log's disk.", vitals.disk_size)
    yield _gauge("disk_full_in_seconds", "At its present rate.", vitals.disk_seconds)
    is_low = any(about == "disk" for about, _ in vitals.warnings)
    yield _gauge("disk_warning", "Whether the sink warns of either.", is_low)


def _of_witnesses(status: Witnessing) -> Iterator[Metric]:
    if not status.policy:
        return
    yield _gauge("unwitnessed_rows", "Rows that no quorum has cosigned.", status.tail)
    labels, each = ("witness", "key_id"), {(w.name, w.key_id): w for w in status.witnesses}
    lags = {key: max(status.rows - w.size, 0) for key, w in each.items()}
    times = {key: w.time.timestamp() for key, w in each.items() if w.time}
    ups = {key: w.state == "ok" for key, w in each.items()}
    alarms = {key: bool(w.alarm) for key, w in each.items()}
    yield _gauges("witness_lag_rows", "Rows that it has not cosigned.", labels, lags)
    yield _gauges("witness_timestamp_seconds", "Of its newest cosignature.", labels, times)
    yield _gauges("witness_up", "Whether it cosigned what it was last sent.", labels, ups)
    yield _gauges("witness_alarm", "Whether it holds another history.", labels, alarms)


def _of_certificates(certificates: list[Certificate]) -> Metric:
    # Of two with one name, the one that ends first.
    latest_first = sorted(certificates, key=lambda c: c.not_after, reverse=True)
    ends = {(str(c.use), c.subject): c.not_after.timestamp() for c in latest_first}
    name = "certificate_expiry_timestamp_seconds"
    return _gauges(name, "When a certificate in use ends.", ("use", "subject"), ends)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"seamwitness_{name}", meaning, value)


def _gauges[Key: tuple[str, ...]](
    name: str, meaning: str, labels: Key, values: Mapping[Key, float]
) -> Metric:
    family = GaugeMetricFamily(f"seamwitness_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _counters(
    name: str, meaning: str, label: str, keys: Iterable[str], counts: Mapping[str, int]
) -> Metric:
    """With zeros, since `increase()` misses the first event of a series that was absent."""
    family = CounterMetricFamily(f"seamwitness_{name}", meaning, labels=[label])
    for key in keys:
        family.add_metric([key], counts.get(key, 0))
    return family
