"""`seamwitness run`, from the command line to the report."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import replies
from harness import API_TOKEN, COMMAND, clean_environment, wait_for
from running.agent import transcript
from running.support import as_ordinary_user, needs_bubblewrap
from seamwitness import cli
from seamwitness.running import local

AGENT = (sys.executable, "-I", "-S", str(Path(__file__).parents[1] / "running" / "agent.py"))

PROMPTED = ("sh", "-c", 'echo Hello | "$@"', "-", *AGENT)

# The stand-ins' threads are in this process, but the copy that `run` forks needs no lock of theirs.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _model(upstream):
    upstream.respond = lambda peer: peer.answer(replies.message(f"msg_{os.urandom(6).hex()}"))


@pytest.fixture
def home():
    """Not pytest's folder, which only its owner can enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "project").mkdir()
        yield Path(folder)


def start(home, *arguments, prefix=(), **variables):
    return subprocess.Popen(
        [*prefix, COMMAND, "run", *map(str, arguments)],
        cwd=home / "project",
        env=clean_environment(HOME=str(home), **variables),
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


def finish(process):
    out, err = process.communicate("Hello\n", timeout=60)
    return process.returncode, out, err


def old_session(folder):
    """With a call that no sidecar saw."""
    (file := folder / "projects" / "project" / "old.jsonl").parent.mkdir(parents=True)
    file.write_text(transcript(replies.message("msg_old"), "old"))
    return file


@pytest.fixture
def here(home, monkeypatch, capfd):
    """Runs it in this process, which saves a second. Gives the status and standard error."""
    monkeypatch.chdir(home / "project")

    def run(*arguments, **variables):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", clean_environment(HOME=str(home), **variables))
            patch.setattr(sys, "argv", ["seamwitness", "run", *map(str, arguments)])
            return cli.main(), capfd.readouterr().err

    return run


def test_two_runs_need_no_set_up_and_share_a_sidecar(
    home, here, to_stand_ins, plain_upstream, monkeypatch
):
    data = home / ".local" / "share" / "seamwitness"
    settings = {
        "SEAMWITNESS_PROXY_PORT": "0",
        "SEAMWITNESS_WEBHOOK_URL": f"http://127.0.0.1:{plain_upstream.port}/",
        "SEAMWITNESS_WEBHOOK_SECRET": "whsec_" + "A" * 32,
    }
    first = start(home, *to_stand_ins, "--agent=liar", "--", *AGENT, "lies", **settings)
    assert first.stdout.readline() == "ready\n"
    second = start(home, *to_stand_ins, "--", "sh", "-c", '"$@"', "-", *AGENT, "one", **settings)
    assert second.stdout.readline() == "ready\n"
    status, err = here("true")
    assert status == 2 and "another run is using" in err and "--connect-to, --upstream-ca" in err

    status, _, err = finish(first)
    assert status == 1 and "1 finding, 0 gaps, 1 claim matched" in err, err
    assert json.loads(wait_for(lambda: plain_upstream.seen)[0].body)["data"]["agent"] == "liar"
    # The sidecar that the first one started is still there, and the first one's session is new.
    status, out, err = finish(second)
    assert (status, out) == (0, "Hi\n"), err
    assert "CONSISTENT" in err and "was not isolated" in err and "exited with status 7" in err
    assert "Left out 1 other session" in err

    assert list((home / "project").iterdir()) == []
    monkeypatch.setattr(sys, "argv", ["seamwitness", "health", "--data", str(data)])
    assert cli.main() == 1


def test_a_sidecar_of_its_own_waits_for_the_webhook(monkeypatch):
    undelivered = [1, 2]
    state = SimpleNamespace(announcements=SimpleNamespace(undelivered=undelivered))
    view = SimpleNamespace(state=state, current=lambda: nullcontext(undelivered.pop()))
    monkeypatch.setattr(local, "_WEBHOOK_SECONDS", 600)
    local.wait_for_webhook(view)
    assert undelivered == []


def test_a_run_is_closed_though_the_command_is_killed(home, sidecar):
    process = start(home, "--data", sidecar.data, "--agent=orphan", "cat")
    print("ready", file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    process.kill()
    finish(process)  # Its output ends once nothing of it is left.
    assert [run["state"] for run in sidecar.items("/v1/runs", agent="orphan")] == ["closed"]


def test_a_lie_in_a_named_ledger_decides_the_exit_code(home, here, sidecar):
    flags = ("--data", sidecar.data, "--agent=liar", "--ledger=ledger.jsonl", "--report=r.json")
    script = 'env > variables; echo Hello | "$@"; kill -9 $$'
    secrets = {"SEAMWITNESS_API_TOKEN": API_TOKEN, "ALL_PROXY": "socks5://127.0.0.1:1"}
    status, err = here(
        *flags, "--allow=a.example", "sh", "-c", script, "-", *AGENT, "lie", **secrets
    )
    assert status == 1, err
    assert "--allow: no effect" in err and "sh was ended by signal 9" in err

    report = json.loads((home / "project" / "r.json").read_text())
    assert [finding["field"] for finding in report["findings"]] == ["output_tokens"]
    assert sidecar.api.get(f"/v1/reports/{report['id']}").json() == report
    assert sidecar.api.get(f"/v1/runs/{report['scope']['run']}").json()["state"] == "closed"
    variables = (home / "project" / "variables").read_text()
    assert not any(secret in variables for secret in secrets.values())


def test_turns_that_no_sidecar_saw_are_a_gap(home, here, sidecar):
    old_session(home / "moved")
    status, err = here("--data", sidecar.data, *PROMPTED, "old", CLAUDE_CONFIG_DIR=f"{home}/moved")
    assert status == 3 and "0 findings, 1 gap, 1 claim matched" in err and "msg_old" in err, err


def test_exports_to_the_intake_are_the_ledger(here, sidecar):
    status, err = here("--data", sidecar.data, "--agent=traced", *PROMPTED, "otlp")
    assert status == 0 and "format otel" in err, err


def test_a_sidecar_is_used_through_its_api(home, here, sidecar):
    old_session(home / ".claude")
    flags = ("--api-url", sidecar.api_url, "--certs", sidecar.certs, "--agent=far")
    status, err = here(*flags, *PROMPTED, "old", SEAMWITNESS_API_TOKEN=API_TOKEN)
    assert status == 0 and "1 claim matched" in err, err
    assert [r["verdict"] for r in sidecar.items("/v1/reports", agent="far")] == ["consistent"]
    assert not (home / ".local").exists()


@needs_bubblewrap
def test_an_ordinary_user_can_isolate_an_agent(home, pki, upstream):
    ca = shutil.copy(pki.ca_file, home)
    script = 'ls -A ../data; echo \'data = "forged"\' > seamwitness.toml; exec "$@"'
    flags = ("--isolate", "--data=../data", f"--connect-to=:443:127.0.0.1:{upstream.port}")
    command = ("sh", "-c", script, "-", *AGENT, "one")
    # The CA that its clients trusted before is the sidecar's now.
    process = start(home, *flags, *command, prefix=as_ordinary_user(home), SSL_CERT_FILE=ca)
    status, out, err = finish(process)
    assert (status, out) == (0, "ready\nHi\n"), err
    assert "The agent was isolated" in err and "exited with status 7" in err
    assert (home / "data" / "log.db").stat().st_uid != 0
    [left] = (home / "project").iterdir()
    assert left.name.startswith("seamwitness.toml.untrusted") and left.name in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no-such-program"], "cannot run no-such-program"),
        (["--agent=a/b", "true"], "--agent takes"),
        (["--report=missing/report.json", "true"], "there is no folder missing"),
        (["--api-url=http://127.0.0.1:1", "true"], "SEAMWITNESS_API_TOKEN"),
    ],
)
def test_bad_usage_is_refused_before_anything_starts(here, arguments, cause):
    status, err = here("--data=data", *arguments)
    assert status == 2 and cause in err
    assert not Path("data").exists()
