"""Honest clients, judged while they work. Each function gives (what happened, its reports)."""

import samples
from agents import entries, escape, timeline
from agents.stage import read, stage

TEN_MINUTES = 600


def complete_sources(name):
    """Those that can stand alone, and "" for all of them together."""
    whole = [s for s in entries.sources(name) if not s.startswith(("stream-json", "exec-json"))]
    return whole + [""] * (len(entries.sources(name)) > 1)


def alarms(name, reports):
    """The findings, but for the calls that one sample's instrumentation really leaves out."""
    found = [finding for report in reports for finding in report.findings]
    return [f for f in found if not (name == "otel-openai" and is_left_out(f))]


def is_left_out(finding):
    return finding.kind == "unreported" and "Responses" in (finding.cause or "")


def _written(steps):
    return [step.entry for step in steps if step.entry]


def cuts(name, source):
    """After each step, and halfway through each line: at once, and after any wait it allows."""
    steps, files, ledger = timeline.of_source(name, source), {}, read({})
    with stage() as world:
        for done, step in enumerate(steps, 1):
            if not step.entry:
                size = world.history()[0].log_size
                world.take(step)
                rests_anew = timeline.can_rest(steps, done) > timeline.can_rest(steps, done - 1)
                if world.history()[0].log_size == size and not rests_anew:
                    continue  # An event that makes no row leaves the same case.
            elif (file := step.entry.file).endswith(".db"):
                ledger = read(files := entries.dump(_written(steps[:done])))
            else:
                line, before = entries.line(step.entry), files.get(file, b"")
                half = read(files | {file: before + line[: len(line) // 2]})
                yield f"halfway through step {done}", world.diff(half)
                files[file] = before + line
                ledger = read(files)
            yield f"after step {done}", world.diff(ledger)
            if timeline.can_rest(steps, done):
                yield f"ten minutes after step {done}", world.diff(ledger, TEN_MINUTES)


def _in_flight(steps):
    """The events so far of each reply that is still coming."""
    coming = {}
    for step in steps:
        if step.does == "client" or (step.does == "ask" and not step.record.get("websocket")):
            coming[id(step.record)] = []
        elif step.does == "end" or b'"response.completed"' in step.data:
            coming.pop(id(step.record), None)
        elif step.does == "reply":
            coming[id(step.record)].append(step.data)
    return list(coming.values())


def escapes(name, source, keep=lambda _: True):
    """Esc after each event of each stream. The run stays open for a while, and then closes."""
    steps = timeline.of_source(name, source)
    for done, step in enumerate(steps, 1):
        streams = _in_flight(steps[:done])
        if step.entry or not streams or not timeline.can_rest(steps, done) or not keep(done):
            continue
        if step.record["status"] >= 400 or any(b"message_stop" in e for s in streams for e in s):
            continue
        written, coming = _written(steps[:done]), _written(steps[done:])
        with stage() as world:
            for earlier in steps[:done]:
                if not earlier.entry:
                    world.take(earlier)
            world.hang_up()
            endings = escape.endings(source, written, coming, streams)
            ledgers = {str(files): files for files in (entries.dump(written + e) for e in endings)}
            ledgers = list(ledgers.values())
            open_run = [world.diff(read(files), TEN_MINUTES) for files in ledgers]
            world.close_run()
            for number, files in enumerate(ledgers):
                reports = open_run[number] + world.diff(read(files))
                if files is ledgers[-1]:
                    reports += world.job(files)
                yield f"Esc after step {done}, ending {number}", reports


def resting_points(steps):
    """The last point of each stretch in which no call is under way and the client can rest."""
    rests = [
        done
        for done in range(1, len(steps))
        if timeline.can_rest(steps, done) and not _in_flight(steps[:done])
    ]
    started = [done for done in rests if any(step.does == "end" for step in steps[:done])]
    # Most lines say nothing that a reader takes, and a world for each would be slow.
    said = {}
    for done in started:
        ledger = read(entries.dump(_written(steps[:done])))
        wire = sum(not step.entry for step in steps[:done])
        said[wire, repr((ledger.claims, ledger.sessions))] = done
    return sorted(said.values())


def idles(name, source, keep=lambda _: True):
    """The run ends while the client rests, and it goes on in the next: once, or at each rest."""
    steps = timeline.of_source(name, source)
    rests = resting_points(steps)
    for ends in [*([done] for done in rests if keep(done)), rests]:
        yield f"runs end after steps {ends}", list(_across_runs(steps, ends))


def erasures(name, source, whole_agent):
    """Each run ends at a rest and is erased, while the client's ledger goes on repeating it."""
    steps = timeline.of_source(name, source)

    def erase(world, files):
        world.erase(whole_agent)
        return world.outside_runs(files) + world.outside_runs(files, TEN_MINUTES)

    for ends in ([], resting_points(steps)):
        yield f"runs are erased after steps {ends}", list(_across_runs(steps, ends, erase))


def _across_runs(steps, ends, then=lambda *_: []):
    with stage() as world:
        for done, step in enumerate(steps, 1):
            if not step.entry:
                world.take(step)
            if done in ends or done == len(steps):
                files = entries.dump(_written(steps[:done]))
                world.pause()
                world.close_run()
                yield from world.diff(read(files)) + world.job(files) + then(world, files)
                if done < len(steps):
                    world.open_run()
                    world.resume()


PAIRS = [(name, source) for name in samples.NAMES for source in complete_sources(name)]
# The killed session has no whole reply from which to make the lines of a cut one.
ESCAPABLE = [
    (name, source)
    for name, source in PAIRS
    if source.startswith(("transcript", "rollout", "session")) and "killed" not in name
]
