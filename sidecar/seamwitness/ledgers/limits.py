"""What a hostile ledger may cost."""

MAX_LEDGER_BYTES = 1 << 30
MAX_LINE_BYTES = 64 << 20
MAX_LINES = 5_000_000
"""Listed tool calls count too. A tiny line makes a claim many times its size."""
MAX_FILES = 10_000
MAX_FOLDER_DEPTH = 16
MAX_UNREADABLE = 1_000
MAX_IGNORED_FIELDS = 100
MAX_PLACES = 20

LEDGER_TOO_LARGE = "the ledger is larger than the limit of 1 GiB"
LINE_TOO_LONG = "the line is longer than the limit of 64 MiB"
TOO_MANY_LINES = f"the ledger has more than the limit of {MAX_LINES:,} lines"
TOO_MANY_FILES = f"the ledger has more than the limit of {MAX_FILES:,} files and folders"
