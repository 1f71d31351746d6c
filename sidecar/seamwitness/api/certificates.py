"""The certificates in use: the proxy's, as the log has them, and the API's own."""

import asyncio
import ssl
from pathlib import Path

from fastapi import APIRouter, Response

from seamwitness import authority, expiry
from seamwitness.api import shapes
from seamwitness.api.common import Itself, Sidecar, answer, gives
from seamwitness.log import rows
from seamwitness.watched import Watched

router = APIRouter(tags=["operations"])


@router.get("/v1/certificates", responses=gives(shapes.Certificates))
def list_certificates(sidecar: Itself) -> Response:
    """The CA, its issuers and the ports' certificates, with their ends and any warnings."""
    row = sidecar.state().certificates
    found = [*(row.certificates if row else ()), *sidecar.certificates]
    until = row.overlap_until if row else None
    return answer(shapes.Certificates(found, until, expiry.warnings(found)))


async def keep_renewed(
    sidecar: Sidecar, context: ssl.SSLContext, cert: Path, key: Path | None
) -> None:
    """New connections get the certificate that is in the files. Open ones are left alone."""

    def load(_: object) -> list[rows.Certificate]:
        chain = authority.Identity.load(cert, key).chain  # A failure below would spoil `context`.
        context.load_cert_chain(cert, key)
        return [expiry.describe("api_tls", certificate) for certificate in chain]

    watched, reminder = Watched("the API's certificate", load, cert, key), expiry.Reminder()
    while True:
        sidecar.certificates = watched.refreshed()
        reminder.check(sidecar.certificates)
        await asyncio.sleep(1)
