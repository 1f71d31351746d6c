"""Routes about the witnesses."""

from contextlib import closing

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from seamwitness.api.common import Itself, Sidecar, answer, gives
from seamwitness.errors import NotFoundError
from seamwitness.evidence.witnessing.carrier import Witnessing
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.policy import Policy

router = APIRouter(tags=["witnesses"])


def _policy(sidecar: Sidecar) -> Policy:
    if not sidecar.carrier.policy:
        raise NotFoundError("this sidecar has no witness; give `serve` --witness")
    return sidecar.carrier.policy


@router.get("/v1/witnesses", responses=gives(Witnessing))
def get_witnesses(sidecar: Itself) -> Response:
    """How far the log is witnessed, and how each witness is doing."""
    return answer(sidecar.carrier.status())


@router.post("/v1/witnesses/cosign", responses=gives(Witnessing))
def cosign(sidecar: Itself) -> Response:
    """Take all that is recorded so far to the witnesses now, and wait up to 10 s for them."""
    _policy(sidecar)
    sidecar.carrier.carry_now()
    return answer(sidecar.carrier.status())


@router.get("/v1/checkpoint/witnessed", response_class=PlainTextResponse)
def get_witnessed_checkpoint(sidecar: Itself) -> Response:
    """The newest checkpoint that a quorum has cosigned, with its cosignatures."""
    policy = _policy(sidecar)
    with closing((store := sidecar.store()).db):
        kept = Cosignatures(store)
        for size, signers in kept.signers(newest_first=True):
            if policy.is_met_by(signers):
                return PlainTextResponse(kept.note(size))
    raise NotFoundError(f"no checkpoint is cosigned by {policy} yet")
