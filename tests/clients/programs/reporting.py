"""How the programs here tell what they saw."""

import json
from pathlib import Path


def claim(**line):
    """The ledger is the program's output."""
    print(json.dumps(line))


def show(text):
    with Path("shown.txt").open("a") as shown:
        shown.write(text)
