"""The `seamwitness` command, which says on stderr where a diff's CPU time went."""

import json
import resource
import sys
from collections import Counter
from collections.abc import Callable
from pkgutil import resolve_name
from time import process_time
from typing import Any

from seamwitness import cli

PARTS = [
    ("ledger", "seamwitness.ledgers", "collect"),
    ("ledger", "seamwitness.ledgers", "read"),
    ("log", "seamwitness.audit.view:LogView", "_catch_up"),
    ("compare", "seamwitness.diff:Comparison", "__init__"),
    ("report", "seamwitness.diff:Comparison", "report"),
]
spent: Counter[str] = Counter()


def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        spent[part] -= process_time()
        try:
            return function(*arguments, **options)
        finally:
            spent[part] += process_time()

    return call


if __name__ == "__main__":
    for part, owner, name in PARTS:
        setattr(resolve_name(owner), name, timed(part, getattr(resolve_name(owner), name)))
    status = cli.main()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({**spent, "MiB": peak / 1024}), file=sys.stderr)
    sys.exit(status)
