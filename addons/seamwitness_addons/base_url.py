"""Base-URL mode: `/https/NAME:TOKEN@HOST/path` on the proxy's port stands for `https://HOST/path`.

The token is required, since any web page can send a request to a local port.
"""

import re
from urllib.parse import unquote

from mitmproxy import http
from mitmproxy.net.http import url

from seamwitness.hosts import DEFAULT_PORTS, short_authority
from seamwitness.runs.admission import Credentials, token_digest

BASE_URL = "seamwitness.base_url"
"""In the metadata of a flow that came this way."""

_PREFIX = re.compile(r"/+(https?)/([^/?#]+)")
_DESTINATION = re.compile(r"([^:@]{1,64}):(swt_\w*)@(.*)", re.DOTALL)


def redirect(flow: http.HTTPFlow) -> Credentials | None:
    """If the path names a destination, the flow goes there, without the token."""
    request = flow.request
    prefix = _PREFIX.match(request.path)
    named = prefix and _DESTINATION.fullmatch(unquote(prefix[2]))
    if not (prefix and named):
        return None
    scheme, rest = prefix[1], request.path[prefix.end() :]
    request.scheme, request.authority = scheme, ""
    request.path = rest if rest.startswith("/") else f"/{rest}"
    try:
        host, port = url.parse_authority(named[3], check=True)
    except ValueError:
        host, port = "", None  # Refused as malformed.
    request.data.host, request.data.port = host, port or DEFAULT_PORTS[scheme]
    request.headers["Host"] = short_authority(scheme, host, request.port)
    if named[2] in request.headers.get("referer", ""):
        del request.headers["referer"]  # A browser names the page that it came from.
    flow.metadata[BASE_URL] = True
    return named[1], token_digest(named[2])
