"""Reports on real clients' ledgers, honest or with planted lies, come out the same again."""

import os
import random
import shutil
import subprocess
import sys

import pytest

import samples
from accuracy import cases, honest, sessions
from accuracy.forgery import Forgery
from agents.stage import stage
from evidence.bundling import bundle_of, judge
from harness import cli
from recordings import needs_recordings
from replies import message
from slow.test_run import PROMPTED, old_session

SHARE = float(os.environ.get("SHARE_OF_LIES", "0.03"))
AUDITOR = """
import sys
from pathlib import Path
from seamwitness.evidence.verify import verify
from seamwitness.log.notes import Verifier

for path in Path(sys.argv[1]).glob("*.zip"):
    result = verify(path.open("rb"), Verifier.load(path.with_suffix(".vkey")))
    for done in result.derivations:
        print(result.status, done.why or done.outcome)
"""


def ledgers_of(world, session):
    calls, tools = cases._play(world, session.wire)
    rng = random.Random(session.name)
    variants = [files for _, files in honest.variants(session)]
    yield from (variants[0], *rng.sample(variants, 2))
    for _, lie, manner, _, target in cases._plans(session, calls, tools):
        if rng.random() < SHARE:
            lie(ledger := Forgery(session, calls, tools, rng), target, manner)
            yield session.dump(ledger.entries)


@pytest.mark.parametrize("source", ["native", pytest.param("recorded", marks=needs_recordings)])
def test_each_is_derived_again_by_another_process(tmp_path, source):
    """That process has another hash seed, so an order that rests on a set would show."""
    native, reports = (sessions.native(1, number) for number in range(8)), []
    for number, session in enumerate(native if source == "native" else sessions.recorded()):
        with stage() as world:
            reports += [judge(world, files=files) for files in ledgers_of(world, session)]
            # A client's folder may hold several accounts of one call.
            if source == "recorded":
                reports.append(judge(world, files=samples.files(session.name.partition("/")[0])))
            file = tmp_path / f"{number}.zip"
            file.write_bytes(bundle_of(world, ledger=True, all_reports=True))
            shutil.copy(world.folder.public_key, file.with_suffix(".vkey"))

    done = subprocess.run([sys.executable, "-c", AUDITOR, tmp_path], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["valid derived"] * len(reports), done.stderr
    assert {"consistent", "discrepant"} <= {report.verdict for report in reports}
    print(len(reports), "reports in", sorted({report.ledger.format for report in reports}))


def test_the_report_of_a_real_run_with_turns_from_before_it(sidecar, upstream, tmp_path):
    upstream.respond = lambda peer: peer.answer(message("msg_bundled"))
    old_session(tmp_path / "moved")
    data, file = ("--data", sidecar.data), tmp_path / "run.zip"
    variables = {"CLAUDE_CONFIG_DIR": f"{tmp_path}/moved", "HOME": str(tmp_path)}
    ran = cli("run", *data, "--agent=resumed", *PROMPTED, "old", cwd=tmp_path, **variables)
    assert "0 findings, 1 gap, 1 claim matched" in ran.stderr
    assert cli("export", *data, "--agent=resumed", "--ledger", "--output", file).returncode == 0
    assert "1 of 1 report derived again" in cli("verify", file, "--key", sidecar.key).stdout
