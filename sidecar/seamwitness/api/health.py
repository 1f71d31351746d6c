"""Readiness: why the sidecar cannot do its work, and what will soon stop it."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response

from seamwitness import expiry
from seamwitness.api import shapes
from seamwitness.api.common import Itself, Sidecar, answer, gives
from seamwitness.errors import SinkDownError
from seamwitness.sink import client

router = APIRouter(tags=["operations"])


@router.get("/readyz", responses=gives(shapes.Readiness))
def readiness(
    sidecar: Itself, strict: Annotated[bool, Query(description="A warning is a 503 too.")] = False
) -> Response:
    """200 with any warnings if traffic can be recorded and the log read, else 503 and the cause."""
    vitals = client.vitals(sidecar.settings.folder)
    if vitals.problem:
        raise SinkDownError(vitals.problem)
    warnings = [shapes.Notice(*warning) for warning in (*vitals.warnings, *own_warnings(sidecar))]
    if strict and warnings:
        raise SinkDownError(". ".join(warning.text for warning in warnings))
    return answer(shapes.Readiness("warning" if warnings else "ok", warnings))


def own_warnings(sidecar: Sidecar) -> Iterator[tuple[str, str]]:
    """What only the API's process knows."""
    if history := sidecar.loader().warning():
        yield "history", history
    for text in expiry.warnings(sidecar.certificates):
        yield "certificate", text
    if sidecar.member and sidecar.member.problem:
        yield "hub", sidecar.member.problem
    if trouble := sidecar.job.trouble:
        yield "diff_job", trouble
    for witness in sidecar.carrier.status().witnesses:
        if cause := witness.alarm or witness.error:
            yield "witness", f"the witness {witness.name} {cause}"
