"""What the store of whole bodies holds of an agent that sends its whole history with each turn.

python benchmarks/bodies.py [FEW MANY]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parent.with_name("tests")))

from content import kit
from world import World

HABITS = ("appends", "moves cache markers", "edits the start", "drops the oldest")


def measure(turns: int, habit: str) -> tuple[int, int]:
    """The bytes that were sent, and those by which content.db grew."""
    with TemporaryDirectory() as scratch:
        world = World(Path(scratch))
        worker, empty, sent = kit.Worker(world), kit.used(world), 0
        for request in kit.histories(turns, habit):
            assert kit.body(world, *worker.keep(request)) == request
            sent += len(request)
        stored = kit.used(world) - empty
        world.stop()
    return sent, stored


def main(few: int = 200, many: int = 800) -> None:
    print(f"| The agent | Sent in {many} turns | Stored | Growth of sent | Of stored |")
    print("|---|---|---|---|---|")
    for habit in HABITS:
        (sent_few, stored_few), (sent, stored) = measure(few, habit), measure(many, habit)
        print(
            f"| {habit.capitalize()} | {sent / 1e6:.0f} MB | {stored / 1e6:.1f} MB"
            f" | {sent / sent_few:.1f} | {stored / stored_few:.1f} |",
            flush=True,
        )
    print(f"Growth is against {few} turns.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
