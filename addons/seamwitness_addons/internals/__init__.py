"""Everything that leans on mitmproxy's private parts. It is why the version is pinned.

Stock mitmproxy carries on after a hook fails, cannot hold a reply's last bytes, and turns some
requests away without any hook. These subclasses change that, and trim its costliest habits.
"""

from mitmproxy import http
from mitmproxy.proxy.layers import http as stock

from seamwitness_addons.internals.http1 import PatientClient, StrictServer
from seamwitness_addons.internals.stream import HeldStream


def install() -> None:
    """mitmproxy looks these names up each time that it makes a layer."""
    vars(stock).update(HttpStream=HeldStream, Http1Server=StrictServer, Http1Client=PatientClient)
    # A debugging aid that checks the type of every field of every message.
    setattr(http.MessageData, "__post_init__", lambda _: None)  # noqa: B010
