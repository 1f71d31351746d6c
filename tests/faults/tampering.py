"""The second table: every defence is run on every forgery, and says for itself what it found."""

import subprocess
import sys
from contextlib import ExitStack

from faults import histories, oracle
from faults.forgeries import CONTROL, FORGERIES
from harness import COMMAND, clean_environment, cli

PASSES, UNKNOWN = "-", "unknown"
CAUGHT = ("tampered", "by a mark", "by its rows", "refuse")


def _verify(folder, made, *flags):
    done = cli("verify", folder / "data", "--key", made.key, *flags)
    verdict = {0: PASSES, 1: "tampered", 3: UNKNOWN}.get(done.returncode)
    # A crash ends with status 1 too.
    return verdict if verdict and "Traceback" not in done.stderr else _error(done.stderr)


def public_key(folder, made, witnesses):
    return _verify(folder, made)


def kept_checkpoint(folder, made, witnesses):
    return _verify(folder, made, "--checkpoint", made.kept)


def policy(folder, made, witnesses):
    """Offline, on the cosignatures that the log itself holds."""
    return _verify(folder, made, *witnesses, "--max-tail-seconds=0")


def asking(folder, made, witnesses):
    return _verify(folder, made, *witnesses, "--ask-witnesses")


def cosigning(folder, made, witnesses):
    """The forger takes the log to the witnesses."""
    own = histories.copy(folder, folder.with_name("offered"), marks=False)
    done = cli("cosign", "--data", own / "data", *witnesses)
    if "Traceback" in done.stderr:
        return _error(done.stderr)
    return "refuse" if "ALARM" in done.stderr else "not offered" if done.returncode else PASSES


def sink(folder, made, witnesses):
    """Last, since a sink that starts adds rows."""
    places = ["--data", folder / "data", "--certs", folder / "certs"]
    command, said = [COMMAND, "serve", "--role=sink", *places], ""
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=clean_environment()
    ) as serve:
        for line in serve.stderr:
            said += line
            if "serve: ready" in line:
                serve.terminate()
    if "serve: ready" in said:
        return PASSES
    if "is behind its mark" in said:
        return "by a mark"
    return "by its rows" if "`seamwitness verify`" in said else _error(said)


def _error(said):
    return f"ERROR {said.strip().splitlines()[-1:]}"


DEFENCES = {
    "Public key": public_key,
    "Kept checkpoint": kept_checkpoint,
    "Policy, offline": policy,
    "Witnesses, asked": asking,
    "Witnesses, to cosign": cosigning,
    "Sink refuses": sink,
}


def run(trial, rng, exchanges):
    folder, found = trial.folder, {}
    with ExitStack() as stack:
        made = histories.make(folder, stack, exchanges)
        calls = oracle.Log(made.current / "data" / "log.db").of("tool_call")
        row = rng.choice([r["seq"] for r in calls if r["seq"] > histories.size(made.old)])
        for name, forgery in FORGERIES.items():
            print(f"  tamper: {name}", file=sys.stderr)
            forged = histories.copy(made.current, folder / "forged", forgery.marks)
            forgery.change(forged, made, row)
            witnesses = [made.witnesses[0], made.misled] if forgery.split else made.witnesses
            found[name] = {title: try_(forged, made, witnesses) for title, try_ in DEFENCES.items()}
    trial.outcome.defences += found.items()
    trial.outcome.wrong += failures(found)


def failures(found):
    for name, said in found.items():
        answers = set(said.values())
        if any(answer.startswith("ERROR") for answer in answers):
            yield f"a defence broke down: {name}"
        if name == CONTROL and answers != {PASSES}:
            yield "the untouched log did not pass"
        if name != CONTROL and answers.isdisjoint(CAUGHT):
            yield f"not caught: {name}"
    for title in DEFENCES:
        if all(said[title] in (PASSES, "not offered") for said in found.values()):
            yield f"a defence caught nothing: {title}"
