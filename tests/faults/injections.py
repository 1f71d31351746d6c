"""An I/O error and a kill at each file system call of an operation, injected with strace.

The calls are not listed here. The operation is traced once as it is, and whatever touched the data
folder is then aimed at, by its name, its file, and its place among the calls that share both.
"""

import re
from collections import Counter
from typing import NamedTuple

from faults.tracing import SYNCS
from faults.trial import PATIENCE
from harness import wait_for

EFFECTS = {"EIO": "error=EIO", "kill": "signal=KILL"}
TRIES = 6


class Target(NamedTuple):
    call: str
    nth: int
    file: str

    def options(self, effect, folder):
        """A draft's name is not known beforehand, so its `nth` counts the calls on any file."""
        path = [] if "*" in self.file else [f"--trace-path={folder / self.file}"]
        return [*path, f"--inject={self.call}:{EFFECTS[effect]}:when={self.nth}"]


def at_each_call(trial, rng, count, attempt, thin=False):
    """`attempt` takes options for strace, and gives whether it went as planned, and the calls."""

    def discover():
        as_planned, calls = attempt()
        return as_planned and _targets(calls, trial.data)

    # Some operations split a page, and have more calls than the next is likely to have.
    targets = min((wait_for(discover, PATIENCE) for _ in range(1 if thin else 3)), key=len)
    assert any(target.call in SYNCS for target in targets), "the operation synced nothing"
    plan = [(t, effect) for t in (_thinned(targets) if thin else targets) for effect in EFFECTS]
    trial.outcome.notes.append(f"{len(targets)} calls found")
    unhit = {(effect, target.call, target.file) for target, effect in plan}
    for target, effect in _some(plan, count, rng) if count else plan:
        for _ in range(TRIES):
            _, calls = attempt(*target.options(effect, trial.data))
            if (hit := _hit(calls, target.call, trial.data)) is not None:
                trial.count(f"{effect} at {target.call}")
                unhit.discard((effect, target.call, hit))
            if hit == target.file:
                break
        else:
            trial.outcome.missed.append(f"{effect} at {target.call} {target.nth}, of {target.file}")
    # The number of pages that are written varies, but no kind of call may escape a full run.
    if not count:
        trial.outcome.wrong += ["no {} fired at any {} of {}".format(*kind) for kind in unhit]


def _targets(calls, folder):
    numbers, found = Counter(), []
    for call in calls:
        numbers[None, call.name] += 1
        if file := _file(call, folder):
            numbers[file, call.name] += 1
            found.append(Target(call.name, numbers[None if "*" in file else file, call.name], file))
    return found


def _file(call, folder):
    """Without the random part of a draft's name."""
    file = call.file(folder)
    return file and re.sub(r"\.[0-9a-f]{8,}$", ".*", file)


def _hit(calls, name, folder):
    struck = (call for call in calls if call.name == name and (call.injected or call.fatal))
    return next((_file(call, folder) for call in struck), None)


def _thinned(targets):
    """Of the hundreds of calls that copy one page each, some from the start and one further on."""
    counts = Counter(target.call for target in targets)
    return [target for target in targets if target.nth in (1, 2, counts[target.call] // 2)]


def _some(plan, count, rng):
    """A sync with each effect, since those matter most, then each kind of call before any twice."""
    sync = rng.choice([target for target, _ in plan if target.call in SYNCS])
    earlier, ranks = Counter(), {}
    for target, effect in rng.sample(plan, len(plan)):
        earlier[kind := (effect, target.call, target.file)] += 1
        ranks[target, effect] = 0 if target == sync else earlier[kind]
    return sorted(ranks, key=ranks.get)[:count]
