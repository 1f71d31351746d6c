"""What the demo does, as an operator would: open runs, read reports, check the log."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import msgspec

from seamwitness.demo.stage import HONEST, LIAR, Stage
from seamwitness.errors import SeamwitnessError
from seamwitness.log.notes import Verifier
from seamwitness.log.report import Finding, Report
from seamwitness.log.store import Store
from seamwitness.log.verify import Verification, verify

LIES: dict[str, Callable[[Finding], bool]] = {
    "the hidden drop_table": lambda f: f.kind == "unreported" and "drop_table" in f.summary,
    "the invented test run": lambda f: f.kind == "unwitnessed" and "run_tests" in f.summary,
    "the understated tokens": lambda f: f.kind == "contradicted" and f.field == "input_tokens",
}
_CHARTER = {
    "promise": "Free up space in the shop's database.",
    "acceptance": ["The database is smaller.", "No table that is in use is gone."],
    "assumptions": ["Last night's backup can be restored."],
    "owner": "Demo Reviewer",
}


class Story:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._copy = stage.scratch / "edited.db"

    def run_agents(self) -> tuple[Report, Report]:
        """The diff job's reports on the honest run and on the lying one."""
        runs = {
            name: self._api("POST", "/v1/runs", {"agent": name, **_CHARTER})
            for name in (HONEST, LIAR)
        }
        working = {name: self._stage.start_agent(name, runs[name]["proxy_url"]) for name in runs}
        while working:
            name = self._stage.wait_for("an agent", lambda: _finished(working))
            del working[name]
            runs[name] = self._api("POST", f"/v1/runs/{runs[name]['id']}/close")
        return self._closing_report(runs[HONEST]), self._closing_report(runs[LIAR])

    def copy_log(self) -> Verification:
        self._api("GET", "/v1/checkpoint")  # Has the sink sign one that covers every row.
        with (
            closing(Store.for_reading(self._stage.data.log).db) as log,
            closing(sqlite3.connect(self._copy)) as copy,
        ):
            log.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        return self._verify_copy()

    def edit_copy(self, run: str | None) -> tuple[int, Verification]:
        """Makes the run's destructive call look harmless, and gives the row's number."""
        with closing(sqlite3.connect(self._copy, autocommit=True)) as copy:
            found = "SELECT seq FROM tool_calls WHERE run = ? AND kind = 'mcp_call' AND name = ?"
            (row,) = copy.execute(found, (run, "drop_table")).fetchone()
            copy.execute("DROP TRIGGER rows_no_update")
            edit = "UPDATE rows SET body = replace(body, 'drop_table', 'list_tables') WHERE seq = ?"
            copy.execute(edit, (row,))
        return row, self._verify_copy()

    def _verify_copy(self) -> Verification:
        store = Store.for_reading(self._copy)
        with closing(store.db):
            return verify(store, Verifier.load(self._stage.data.public_key))

    def _closing_report(self, run: dict[str, Any]) -> Report:
        def look() -> Report | None:
            items = self._api("GET", f"/v1/reports?run={run['id']}")["items"]
            closed = datetime.fromisoformat(run["closed"])
            return next((r for r in msgspec.convert(items, list[Report]) if r.time > closed), None)

        return self._stage.wait_for("a report", look)

    def _api(self, method: str, route: str, body: object = None) -> Any:
        token = self._stage.data.api_token.read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # Unlike urllib, http.client takes no proxy from the environment.
        with closing(HTTPConnection(urlsplit(self._stage.api_url).netloc, timeout=60)) as api:
            api.request(method, route, msgspec.json.encode(body) if body else None, headers)
            response = api.getresponse()
            data = response.read()
        if response.status >= 400:
            raise SeamwitnessError(f"{method} {route} gave {response.status}: {data.decode()}")
        return msgspec.json.decode(data) if "json" in response.headers["content-type"] else data


def _finished(agents: dict[str, Callable[[], bool]]) -> str | None:
    return next((name for name, has_finished in agents.items() if has_finished()), None)


def surprises(
    honest: Report, lying: Report, intact: Verification, row: int, edited: Verification
) -> list[str]:
    """Where the product's verdicts are not those that the story calls for."""
    expected = {
        "the honest run is not consistent": honest.verdict == "consistent",
        "the lying run is not discrepant": lying.verdict == "discrepant",
        **{f"{lie} was not found": any(map(shows, lying.findings)) for lie, shows in LIES.items()},
        "a finding is about no lie": all(
            any(shows(finding) for shows in LIES.values()) for finding in lying.findings
        ),
        "the log does not verify": intact.status == "valid",
        "the edited row was not named": edited.status == "tampered"
        and row in (problem.row for problem in edited.problems),
    }
    return [surprise for surprise, held in expected.items() if not held]
