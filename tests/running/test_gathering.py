"""Which files and claims are taken as a run's, and what `run` takes from its surroundings."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

import replies
from harness import jsonl
from ledgers import claude_lines
from running.agent import transcript
from seamwitness.destinations import Destinations
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import Source, Sources
from seamwitness.running import clients, defaults, gathering, guarding
from seamwitness.running.sessions import Seen, Sessions
from seamwitness.settings import Settings
from world import says

YESTERDAY = datetime.now(UTC) - timedelta(days=1)
GEMINI = "{0}{0}{0}{0}{0}{0}{0}{0}-0000-4000-8000-000000000000"


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def said(id, session="s", time=None):
    return transcript(replies.message(id), session, time)


def seen(id=None, api="anthropic.messages", time=None):
    return Seen(time or datetime.now(UTC), api, (id, None), "complete")


def names(taken):
    return sorted(file.name for file in taken.now.files)


def earlier(taken):
    return {claim.response_id: claim.earlier for claim in taken.read().claims}


def chat(digit, time):
    start = {"sessionId": GEMINI.format(digit), "projectHash": "p", "startTime": time.isoformat()}
    turn = {"id": digit, "timestamp": time.isoformat(), "type": "gemini", "content": "Hi"}
    return jsonl(start, {**turn, "model": "m", "tokens": {"input": 1, "output": 2, "total": 3}})


def test_only_sessions_with_a_call_of_the_run_are_taken(tmp_path):
    projects = tmp_path / ".claude" / "projects"
    append(projects / "a" / "idle.jsonl", said("msg_0"))
    sessions = Sessions(os.environ)
    append(projects / "a" / "ours.jsonl", said("msg_1"))
    append(projects / "a" / "ours" / "subagents" / "agent-1.jsonl", said("msg_made_up"))
    append(projects / "a" / "memory" / "MEMORY.md", "Not a ledger")
    append(projects / "b" / "theirs.jsonl", said("msg_2").replace("Hi", "It read of msg_1"))
    taken, others = sessions.of_run([seen("msg_1"), seen("msg_title")], Sources())
    assert (names(taken), others) == (["ours.jsonl", "ours/subagents/agent-1.jsonl"], 1)


@pytest.mark.parametrize(
    ("before", "during", "expected"),
    [
        pytest.param([("msg_0", None)], [("msg_1", None)], {"msg_0"}, id="resumed"),
        pytest.param([], [("msg_0", YESTERDAY), ("msg_1", None)], {"msg_0"}, id="forked"),
        pytest.param([], [("msg_0", YESTERDAY), ("msg_1", YESTERDAY)], set(), id="slow clock"),
        pytest.param([], [("msg_1", None), ("msg_0", YESTERDAY)], set(), id="backdated at the end"),
        pytest.param(
            [], [("msg_1", None), ("msg_0", YESTERDAY), ("msg_2", None)], set(), id="backdated"
        ),
    ],
)
def test_earlier_turns_are_marked(tmp_path, before, during, expected):
    file = tmp_path / ".claude" / "projects" / "a" / "s.jsonl"
    append(file, "".join(said(id, time=time) for id, time in before))
    sessions = Sessions(os.environ)
    append(file, "".join(said(id, time=time) for id, time in during))
    taken, _ = sessions.of_run([seen("msg_1")], Sources())
    assert earlier(taken) == {id: id in expected for id, _ in before + during}
    new = taken.only_new().files[0].data
    assert (b"msg_0" in new, new.count(b"\n")) == (not expected, len(before + during))


def test_a_turn_that_is_written_over_earlier_ones_is_the_runs(tmp_path):
    file = tmp_path / ".claude" / "projects" / "a" / "s.jsonl"
    append(file, "".join(said(f"msg_old{n}", time=YESTERDAY) for n in range(3)))
    sessions = Sessions(os.environ)
    file.write_text(said("msg_old0", time=YESTERDAY) + said("msg_made_up") + 2 * said("msg_1"))
    taken, _ = sessions.of_run([seen("msg_1")], Sources())
    assert earlier(taken) == {"msg_old0": True, "msg_made_up": False, "msg_1": False}


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"])
def test_an_absurd_time_in_a_session_does_not_avert_the_report(tmp_path, time):
    sessions = Sessions(os.environ)
    odd = jsonl({"type": "user", "timestamp": time}).decode()
    append(tmp_path / ".claude" / "projects" / "a" / "s.jsonl", odd + said("msg_1"))
    assert names(sessions.of_run([seen("msg_1")], Sources())[0]) == ["s.jsonl"]


def test_a_fork_brings_its_parent_as_it_was_then(tmp_path, world):
    # What came before a compaction is in the totals, but is not copied.
    compacted = claude_lines.ask(world, replies.message("msg_0"))
    for _ in range(3):
        world.next_run()
    first = claude_lines.ask(world, replies.message("msg_1"))
    world.next_run()
    second = claude_lines.ask(world, replies.message("msg_2"))

    def write(session, *lines):
        lines = ({**line, "sessionId": session} for line in lines)
        append(tmp_path / ".claude" / "projects" / "a" / f"{session}.jsonl", jsonl(*lines))

    def line(reply, time, **more):
        return json.loads(transcript(reply, "", time)) | more

    write("parent", line(compacted, YESTERDAY), line(first, YESTERDAY))
    write("parent", claude_lines.cost(compacted, first))
    write("parent", line(replies.message("msg_elsewhere"), YESTERDAY + timedelta(hours=1)))
    write("unrelated", line(replies.message("msg_unrelated"), YESTERDAY))
    sessions = Sessions(os.environ)
    copy = line(first, YESTERDAY, requestSessionId="parent")
    write("fork", copy, line(second, None), claude_lines.cost(compacted, first, second))

    taken, _ = sessions.of_run([seen("msg_2")], Sources())
    assert earlier(taken) == {"msg_0": True, "msg_1": True, "msg_2": False}
    files = {file.name: file.data for file in taken.now.files}
    assert says(world.report(files=files)) == []
    del files["parent.jsonl"]
    assert [gap.rule for gap in world.report(files=files, close=False).unknown] == ["totals_exceed"]


def test_a_session_without_ids_is_known_by_its_telemetry_or_its_time(tmp_path):
    sessions = Sessions({"GEMINI_CLI_HOME": str(tmp_path / "moved")})
    chats, now = tmp_path / "moved" / ".gemini" / "tmp" / "project" / "chats", datetime.now(UTC)
    one, other = (f"session-2026-01-01T00-00-{digit * 8}.jsonl" for digit in "12")
    append(chats / one, chat("1", now))
    # Gemini CLI deletes another's session that is still empty, which then goes on without a header.
    append(chats / other, chat("2", now + timedelta(seconds=30)).partition(b"\n")[2])
    append(chats / GEMINI.format("2") / "sub.jsonl", chat("3", now + timedelta(seconds=31)))
    event = {"event.name": "gemini_cli.api_response", "session.id": GEMINI.format("2")}
    details = {"event.name": "gen_ai.client.inference.operation.details", "gen_ai.response.id": "r"}
    counts = {"model": "m", "input_token_count": 1, "output_token_count": 2, "status_code": 200}
    records = ({"hrTime": [1, 0], "attributes": event | more} for more in (counts, details))
    telemetry = Sources([Source("telemetry.json", jsonl(*records))])

    call = seen("r", "gemini.generate_content", now)
    assert names(sessions.of_run([call], telemetry)[0]) == [f"{GEMINI.format(2)}/sub.jsonl", other]
    assert names(sessions.of_run([call], Sources())[0]) == [one]
    assert names(sessions.of_run([seen("msg_1")], Sources())[0]) == []


def test_codex_brings_the_titles_of_the_runs_threads_only(tmp_path):
    sessions = Sessions({"CODEX_HOME": str(tmp_path)})
    usage = {"response_id": "resp_1", "usage": {"input_tokens": 1, "output_tokens": 2}}
    start = {"type": "session_meta", "payload": {"id": "ours"}}
    rollout = jsonl(start, {"type": "token_usage_record", "payload": usage})
    append(tmp_path / "sessions" / "2026" / "rollout-2026-01-01T00-ours.jsonl", rollout)
    titles = [{"id": id, "thread_name": "A title"} for id in ("theirs", "ours")]
    append(tmp_path / "session_index.jsonl", jsonl(*titles))
    taken, _ = sessions.of_run([seen("resp_1", "openai.responses")], Sources())
    assert taken.now.files[1:] == [Source("session_index.jsonl", b"\n" + jsonl(titles[1]))]
    assert taken.read().sessions[0].texts


def test_a_named_ledger_is_earlier_only_where_the_run_added_to_it(tmp_path):
    append(file := tmp_path / "ledger.jsonl", jsonl({"response_id": "old"}))
    named = gathering.Named([file])
    assert earlier(named.take([], Sources(), [])) == {"old": False}
    append(file, jsonl({"response_id": "new"}))
    assert earlier(named.take([], Sources(), [])) == {"old": True, "new": False}
    file.write_bytes(jsonl({"response_id": "in its place"}))
    assert earlier(named.take([], Sources(), [])) == {"in its place": False}


def tool(command):
    return {"type": "tool", "name": "bash", "arguments": {"command": command}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([tool("ls")], [tool("ls"), tool("ls")], [True, False]),
        ([tool("ls")], [tool("rm")], [False]),
        ([{"response_id": "a"}, tool("ls")], [{"response_id": "b"}, tool("ls")], [False, False]),
    ],
)
def test_a_rewritten_file_has_earlier_claims_only_if_it_kept_all(tmp_path, before, after, expected):
    (tmp_path / "ledger.json").write_text(json.dumps(before))
    append(tmp_path / "untouched.jsonl", jsonl({"response_id": "old"}))
    named = gathering.Named([tmp_path])
    (tmp_path / "ledger.json").write_text(json.dumps(after))
    claims = named.take([], Sources(), []).read().claims
    assert [claim.earlier for claim in claims] == [*expected, True]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("kept")])
def test_nothing_in_the_reports_place_keeps_it_from_being_saved(tmp_path, world, make):
    append(tmp_path / "kept", "mine")
    save = guarding.saver(file := tmp_path / "report.json")
    make(file)
    save(world.report())
    assert json.loads(file.read_text())["verdict"] == "unknown"
    assert (tmp_path / "kept").read_text() == "mine"


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("secret")])
def test_a_named_ledger_cannot_become_something_else(tmp_path, make):
    append(tmp_path / "secret", jsonl({"response_id": "secret"}))
    named, remarks = gathering.Named([tmp_path / "ledger", tmp_path / "never"]), []
    make(tmp_path / "ledger")
    sources = named.take([], Sources(), remarks).now
    assert (sources.files, [bad.place for bad in sources.unreadable]) == ([], ["ledger"])
    assert remarks == [f"There is no ledger at {tmp_path}/never."]


def test_only_codex_is_given_a_further_argument():
    assert clients.in_one_process(["bin/codex", "resume"])[1::2] == ["--config", "resume"]
    assert clients.in_one_process(["claude", "codex"]) == ["claude", "codex"]


def test_the_users_proxy_becomes_the_sidecars():
    os.environ |= {
        "HTTPS_PROXY": "me:pw@proxy.example:3128",
        "no_proxy": ".a.example, b.example,<x>",
    }
    destinations = Destinations(defaults.for_own_sidecar(Settings()))
    hosts = ("x.a.example", "b.example", "x.b.example", "127.0.0.1", "c.example")
    proxies = [destinations.proxy_for(destinations.route(host, 443)) for host in hosts]
    assert [proxy and proxy.url for proxy in proxies] == [None] * 4 + ["http://proxy.example:3128"]
    own = defaults.for_own_sidecar(Settings(upstream_proxy="other.example:1"))
    assert own.upstream_proxy == "other.example:1"

    os.environ["HTTPS_PROXY"] = "socks5://me:hunter2@proxy.example"
    with pytest.raises(SeamwitnessError, match="HTTPS_PROXY") as error:
        defaults.for_own_sidecar(Settings())
    assert "hunter2" not in str(error.value)


def test_its_own_sidecar_is_whole_and_here_whatever_the_settings_say():
    own = defaults.for_own_sidecar(Settings(role="api", proxy_address="proxy.example:1"))
    assert (own.role, own.proxy_address) == ("all", None)


def test_the_default_data_folder_follows_xdg(tmp_path):
    os.environ["XDG_DATA_HOME"] = str(tmp_path / "xdg")
    assert defaults.for_own_sidecar(Settings()).data == tmp_path / "xdg" / "seamwitness"
    os.environ["XDG_DATA_HOME"] = "relative"
    assert defaults.for_own_sidecar(Settings()).data == tmp_path / ".local/share/seamwitness"
