"""The diff job: reports that nobody asked for."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sidecar, cli, jsonl, wait_for
from replies import ANTHROPIC, ASK, message
from seamwitness import intake
from seamwitness.observers.push import Pusher
from seamwitness.observers.surroundings import Proxy

INVENTED = {"type": "tool", "name": "pytest", "arguments": {}}
NAMES = (f"agent{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def watching(tmp_path_factory, to_stand_ins):
    folder = tmp_path_factory.mktemp("watching")
    (folder / "ledgers").mkdir()
    flags = ["--ledgers", folder / "ledgers", "--report-seconds", 0.1, "--settle-seconds", 2]
    with Sidecar(folder, *flags, *to_stand_ins) as own:
        yield own
    assert "failed" not in own.output


class Agent:
    def __init__(self, sidecar, upstream, ledgers=None):
        self.sidecar, self.upstream, self.name = sidecar, upstream, next(NAMES)
        self.ledger = (ledgers or sidecar.folder / "ledgers") / self.name / "ledger.jsonl"
        self.ledger.parent.mkdir()
        self.open_run()

    def open_run(self):
        self.run = self.sidecar.open_run(self.name)

    def call(self, id):
        self.upstream.respond = lambda peer: peer.answer(message(id))
        with self.sidecar.client(self.run) as client:
            client.post(ANTHROPIC, json=ASK)
        return {"response_id": id}

    def write(self, *lines):
        self.ledger.write_bytes(jsonl(*lines))

    def push(self, path, *lines):
        path.write_bytes(jsonl(*lines))
        Pusher(Proxy.parse(self.run["proxy_url"], ""), None, [path]).flush(10)

    def reports(self, run=None):
        return self.sidecar.items("/v1/reports", run=(run or self.run)["id"])

    def verdicts(self, count):
        """Once there are that many."""
        wait_for(lambda: len(self.reports()) >= count)
        return [report["verdict"] for report in self.reports()]


@pytest.fixture
def agent(watching, upstream):
    return Agent(watching, upstream)


def test_it_reports_when_the_ledger_changes_and_when_the_run_closes(watching, agent):
    line = agent.call("msg_1")
    agent.write(line)
    assert agent.verdicts(1) == ["consistent"]
    agent.write(line, INVENTED)
    assert agent.verdicts(2) == ["consistent", "discrepant"]
    watching.close_run(agent.run)
    assert agent.verdicts(3) == ["consistent", "discrepant", "discrepant"]
    reports = agent.reports()
    assert [report["supersedes"] for report in reports] == [None, *(r["id"] for r in reports[:-1])]
    shown = cli("report", "--data", watching.data, "--agent", agent.name, "--json")
    assert (shown.returncode, json.loads(shown.stdout)) == (1, reports[-1])


def test_traffic_without_a_ledger_is_reported_and_a_late_ledger_supersedes_that(watching, agent):
    line = agent.call("msg_1")
    assert agent.verdicts(1) == ["discrepant"]
    watching.close_run(agent.run)
    assert agent.verdicts(2) == ["discrepant"] * 2
    agent.write(line)
    assert agent.verdicts(3)[-1] == "consistent"


def test_pruning_neither_alarms_nor_clears_a_run_that_was_judged(watching, agent):
    earlier = []
    for lines in ([], [INVENTED]):
        agent.write(agent.call(f"msg_{len(earlier)}"), *lines)
        agent.verdicts(1)
        watching.close_run(agent.run)
        earlier.append((agent.run, agent.verdicts(2)))
        agent.open_run()
    agent.write(agent.call("msg_2"))
    assert agent.verdicts(1) == ["consistent"]
    assert [verdicts for _, verdicts in earlier] == [["consistent"] * 2, ["discrepant"] * 2]
    assert [len(agent.reports(run)) for run, _ in earlier] == [2, 2]


def test_closing_a_run_judges_its_ledger_before_the_next_run_can_replace_it(watching, agent):
    verdicts = []
    for number in range(3):
        agent.write(agent.call(f"msg_{number}"))
        verdicts.append(watching.api.post(f"/v1/runs/{agent.run['id']}/close").json()["verdict"])
        agent.open_run()
    assert verdicts == ["consistent"] * 3
    assert watching.items("/v1/reports", agent=agent.name, verdict="discrepant") == []


def test_an_unreadable_line_after_the_last_run_clouds_it(watching, agent):
    line = agent.call("msg_1")
    agent.write(line)
    watching.close_run(agent.run)
    agent.write(line, {"type": "tool", "name": "pytest", "result": "passed"})
    wait_for(lambda: agent.reports()[-1]["verdict"] == "unknown")
    assert agent.reports()[-1]["unknown"][0]["claims"] == ["ledger.jsonl:2"]


def test_a_symlink_is_not_followed(watching, agent, tmp_path):
    (tmp_path / "outside").write_bytes(jsonl(agent.call("msg_1")))
    agent.ledger.symlink_to(tmp_path / "outside")
    watching.close_run(agent.run)
    report = wait_for(lambda: [r for r in agent.reports() if r["findings"]])[-1]
    assert (report["matched"], [gap["rule"] for gap in report["unknown"]]) == (0, ["unreadable"])


def test_a_ledger_with_no_traffic_at_all_is_reported(watching):
    name = next(NAMES)
    cli("agent", "add", name, "--data", watching.data)
    (watching.folder / "ledgers" / name).mkdir()
    (watching.folder / "ledgers" / name / "l.jsonl").write_bytes(jsonl({"response_id": "msg_1"}))
    [report] = wait_for(lambda: watching.items("/v1/reports", agent=name))
    assert [finding["kind"] for finding in report["findings"]] == ["unwitnessed"]


def test_changes_wait_for_their_minute_but_a_close_does_not_and_a_restart_repeats_nothing(
    serve, upstream, tmp_path
):
    (ledgers := tmp_path / "ledgers").mkdir()
    own = serve("--ledgers", ledgers)
    hasty = Agent(own, upstream, ledgers)
    line = hasty.call("msg_1")
    hasty.write(line)
    hasty.verdicts(1)
    hasty.write(line, INVENTED)

    def let_the_job_come_round():
        for _ in range(2):
            other = Agent(own, upstream, ledgers)
            other.write(INVENTED)
            other.verdicts(1)

    let_the_job_come_round()
    assert hasty.verdicts(1) == ["consistent"]
    own.close_run(hasty.run)
    hasty.verdicts(2)
    own.stop()
    own.start()
    let_the_job_come_round()
    assert hasty.verdicts(2) == ["consistent", "discrepant"]


def test_a_long_history_before_recording_is_not_blamed_on_the_next_run(watching, agent):
    old = [{"response_id": f"old_{n}", "time": "2020-01-01T00:00:00Z"} for n in range(5010)]
    verdicts = []
    for number in range(2):
        old.append(agent.call(f"msg_{number}"))
        agent.write(*old)
        verdicts.append(watching.api.post(f"/v1/runs/{agent.run['id']}/close").json()["verdict"])
        agent.open_run()
    assert verdicts == ["unknown", "consistent"]


def test_many_gaps_do_not_keep_a_hidden_call_young_for_ever(agent):
    uncovered = [{"type": "mcp", "name": f"tool{n}", "arguments": {}} for n in range(120)]
    agent.write(*uncovered)
    agent.call("msg_1")
    assert wait_for(lambda: [report for report in agent.reports() if report["findings"]])


def test_a_folder_and_what_was_handed_over_are_one_ledger(watching, agent, tmp_path):
    agent.write(agent.call("msg_1"))
    agent.push(tmp_path / "more.jsonl", agent.call("msg_2"))
    watching.close_run(agent.run)
    assert (agent.reports()[-1]["verdict"], agent.reports()[-1]["matched"]) == ("consistent", 2)


def test_without_a_folder_only_those_that_hand_over_are_judged_and_a_close_waits_for_them(
    sidecar, upstream, tmp_path
):
    silent, late = (Agent(sidecar, upstream, tmp_path) for _ in range(2))
    silent.call("msg_1")
    sidecar.close_run(silent.run)
    late.push(late.ledger)
    line = late.call("msg_2")
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(sidecar.api.post, f"/v1/runs/{late.run['id']}/close")
        wait_for(lambda: sidecar.rows("run_closed", late.run))
        late.push(late.ledger, line)
    assert closing.result().json()["verdict"] == "consistent"
    assert (late.verdicts(1), silent.reports()) == (["consistent"], [])


def test_the_wait_for_a_ledger_ends(watching, agent, tmp_path):
    agent.push(tmp_path / "empty.jsonl")
    agent.call("msg_1")
    assert watching.api.post(f"/v1/runs/{agent.run['id']}/close").json()["verdict"] == "discrepant"


def test_spans_sent_to_the_intake_are_a_ledger(watching, agent):
    agent.call("msg_1")
    said = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "msg_1"}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in said.items()]
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "attributes": attributes}
    with watching.client(agent.run) as client:
        export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
        client.post(f"http://{intake.HOST}/v1/traces", json=export).raise_for_status()
    watching.close_run(agent.run)
    report = agent.reports()[-1]
    assert (report["ledger"]["format"], report["matched"], report["findings"]) == ("otel", 1, [])
