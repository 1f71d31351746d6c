"""The sidecar's own messages, one line each on standard error."""

import logging


def configure(role: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {role}: %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    # Libraries stay at WARNING: at INFO they quote URLs and headers.
    for name in ("seamwitness", "seamwitness_addons"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)
