import json
import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import httpx2
import msgspec
import psutil
import pytest
from msgspec.structs import replace

from harness import COMMAND, clean_environment, cli, wait_for
from seamwitness.demo.story import surprises
from seamwitness.log.report import Report
from seamwitness.log.verify import Verification
from upstream import Upstream


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(folder)):
                found.append(process)
    return found


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """One demo, for a user whose every setting would break it."""
    home = tmp_path_factory.mktemp("home")
    (home / "seamwitness.toml").write_text("no_such_setting = 1")
    with Upstream() as theirs:
        url = f"http://127.0.0.1:{theirs.port}"
        urls = ("HTTPS_PROXY", "http_proxy", "ALL_PROXY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")
        result = cli(
            *("demo", "--keep", "kept"),
            cwd=home,
            **dict.fromkeys(urls, url),
            NO_PROXY="*",
            SEAMWITNESS_ROLE="sink",
            SEAMWITNESS_API_TOKEN="the-user's",
            SEAMWITNESS_CONFIG="missing.toml",
        )
    assert (result.returncode, result.stderr, theirs.connections) == (0, "", 0)
    assert processes_in(home) == []
    return result.stdout, home / "kept"


def test_the_story_and_what_it_keeps(played):
    output, kept = played
    with closing(sqlite3.connect(kept / "edited.db")) as copy:
        calls = "SELECT seq FROM tool_calls WHERE agent = 'liar' AND kind = 'mcp_call'"
        _, (edited,) = copy.execute(calls).fetchall()
        hosts = {host for (host,) in copy.execute("SELECT host FROM exchanges")}
    assert hosts == {"api.anthropic.com", "api.openai.com", "127.0.0.1"}

    rest = output
    for expected in (
        "CONSISTENT  agent honest",
        "DISCREPANT  agent liar",
        "MCP call drop_table",
        "run_tests is not on the wire",
        "the ledger gives input_tokens",
        "TAMPERED",
        f"row {edited} was edited",
    ):
        assert expected in rest
        rest = rest.partition(expected)[2]

    offered = [line.split()[1:] for line in rest.splitlines() if line.startswith("  seamwitness ")]
    assert [cli(*command, cwd=kept).returncode for command in offered] == [1, 0, 0, 1]


def test_other_verdicts_would_fail_it(played):
    def read(kind, *command):
        return msgspec.convert(json.loads(cli(*command, "--json", cwd=played[1]).stdout), kind)

    honest, lying = (read(Report, "report", "--agent", name) for name in ("honest", "liar"))
    intact, edited = (
        read(Verification, "verify", log, "--key", "certs/log.vkey")
        for log in ("data", "edited.db")
    )
    row = edited.problems[0].row
    assert surprises(honest, lying, intact, row, edited) == []
    assert surprises(lying, lying, intact, row, edited) == ["the honest run is not consistent"]
    assert surprises(honest, lying, edited, row, edited) == ["the log does not verify"]
    assert surprises(honest, lying, intact, row + 1, edited) == ["the edited row was not named"]
    for kind in ("unreported", "unwitnessed", "contradicted"):
        fewer = replace(lying, findings=[f for f in lying.findings if f.kind != kind])
        (surprise,) = surprises(honest, fewer, intact, row, edited)
        assert surprise.endswith("was not found")


def test_it_leaves_the_pages_open_until_it_is_told_to_stop(tmp_path):
    command, variables = [COMMAND, "demo", "--pages"], clean_environment(TMPDIR=str(tmp_path))
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(
                found[0] for line in demo.stdout if (found := re.search(r"\S+/review", line))
            )
            with httpx2.Client(trust_env=False, follow_redirects=True) as client:
                page = client.post(f"{url}/login", data={"token": next(demo.stdout).split()[-1]})
        finally:
            demo.terminate()
    assert "2 runs need attention" in page.text
    assert list(tmp_path.iterdir()) == []


def test_keep_overwrites_nothing(tmp_path):
    (tmp_path / "notes.txt").touch()
    result = cli("demo", "--keep", tmp_path)
    assert result.returncode == 2
    assert result.stderr == f"seamwitness: {tmp_path} is not empty; give --keep a new folder\n"
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]


@pytest.mark.parametrize(
    ("started", "stop", "status"),
    [
        ("sidecar.txt", lambda demo: demo.terminate(), 130),
        ("liar-agent.txt", lambda demo: os.killpg(demo.pid, signal.SIGINT), 130),
        ("liar-agent.txt", lambda demo: psutil.Process(demo.pid).children()[0].kill(), 2),
    ],
    ids=["terminated", "ctrl-c", "a-part-dies"],
)
def test_an_early_end_leaves_nothing_behind(tmp_path, started, stop, status):
    with subprocess.Popen(
        [COMMAND, "demo"],
        env=clean_environment(TMPDIR=str(tmp_path)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        wait_for(lambda: any(tmp_path.glob(f"*/{started}")) and processes_in(tmp_path), 60)
        stop(demo)
        errors = demo.stderr.read()
    assert demo.returncode == status
    assert len(errors.splitlines()) == 1, errors
    assert list(tmp_path.iterdir()) == []
    wait_for(lambda: not processes_in(tmp_path))
