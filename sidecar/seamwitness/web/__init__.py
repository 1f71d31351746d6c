"""The review pages: plain forms and templates, with one script, for passkeys."""

ROOT = "/review"


def serves(path: str) -> bool:
    return path in ("/", ROOT) or (path.startswith(f"{ROOT}/") and len(path) < 1000)
