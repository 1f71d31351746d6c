"""A receipt as one HTML file, which needs nothing else and runs nothing."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

from seamwitness.review import receipt_forms, receipts
from seamwitness.review.desk import Desk
from seamwitness.review.differences import in_words
from seamwitness.web.rendering import render

_STYLE = (Path(__file__).parent / "templates" / "printable.css").read_text()
POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none';"
    f" style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
)


def page(desk: Desk, receipt: receipts.Receipt) -> str:
    frames = receipts.frames(desk, receipt)
    return render(
        "printable",
        receipt=receipt,
        frames=frames,
        did=receipt_forms.DID[receipt.stance],
        in_words=in_words,
        still_open=receipt_forms.still_open(frames),
        authority=receipts.authority(desk, receipt),
        style=Markup(_STYLE),
        policy=POLICY,
    )
