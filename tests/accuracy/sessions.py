"""The honest sessions that lies are planted in: recorded ones, and generated native ones."""

import csv
import io
import json
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import replies
import samples
from accuracy import dialects
from agents import entries, timeline
from agents.entries import Entry

FORMS = ("jsonl", "json", "csv", "sqlite")
KEYS = (("response_id", "request_id"), ("response_id",), ("request_id",), ())
"""What a native ledger knows its model calls by, besides their token counts."""


@dataclass
class Session:
    name: str
    format: str
    dialect: dialects.Dialect
    wire: list[dict]
    entries: list[Entry]

    def dump(self, told):
        if self.format != "native":
            return entries.dump(told)
        name = self.entries[0].file
        return {name: _native_file(name.partition(".")[2], [e.value for e in told])}

    def places(self, told, touched):
        """As (file, the number that a report would give the entry)."""
        form = self.entries[0].file.partition(".")[2] if self.format == "native" else None
        first = {"json": 0, "csv": 2}.get(form, 1)
        return {
            (file, number)
            for file, held in entries.by_file(told).items()
            for number, entry in enumerate(held, first)
            if entry in touched
        }


def recorded():
    for name in samples.NAMES:
        wire = [record for record in samples.wire(name) if timeline.is_call(record)]
        for source in entries.sources(name):
            if named := dialects.of(name, source):
                told = entries.load(samples.files(name, source))
                yield Session(f"{name}/{source[:11]}", *named, wire, told)


def fresh_id(rng, prefix, length=24):
    return prefix + "".join(rng.choices("0123456789abcdef", k=length))


def exchange(ask, reply, url=replies.ANTHROPIC, status=200, request_id=None):
    """As the samples have them. A list is a stream."""
    is_stream = isinstance(reply, list)
    headers = {"content-type": "text/event-stream" if is_stream else "application/json"}
    return {
        "method": "POST",
        "url": url,
        "request_headers": {},
        "request_body": json.dumps(ask),
        "status": status,
        "response_headers": headers | ({"request-id": request_id} if request_id else {}),
        "response_body": b"".join(reply).decode() if is_stream else json.dumps(reply),
    }


def native(seed, number):
    """A conversation with tools, failures, retries and MCP calls. 16 cover each form and key."""
    rng = random.Random(f"{seed} {number}")
    form, keys = FORMS[(number + number // 4) % 4], KEYS[number % 4]
    wire, lines, ask, turns = [], [], replies.ASK, rng.randint(3, 5)
    for turn in range(turns):
        if rng.random() < 0.3:
            wire.append(exchange(ask, {"type": "error"}, status=529))
        count = rng.randint(0 if turn else 1, 2) * (turn + 1 < turns)
        tools = [_tool(rng) for _ in range(count)]
        counts = {"input_tokens": 500 * turn + rng.randint(100, 300)}
        counts["output_tokens"] = rng.randint(20, 190)
        reply = replies.message(fresh_id(rng, "msg_"), *tools, text=f"Step {turn}.", **counts)
        ids = {"response_id": reply["id"], "request_id": fresh_id(rng, "req_")}
        sent = replies.message_events(reply) if rng.random() < 0.5 else reply
        wire.append(exchange(ask, sent, request_id=ids["request_id"]))
        lines.append(
            {"type": "llm", "model": reply["model"], **counts, **{k: ids[k] for k in keys}}
        )
        if tools and rng.random() < 0.5:
            lines[-1]["tool_calls"] = tools
        results = [_run(rng, tool, lines) for tool in tools] or "Go on."
        said = [{"role": "assistant", "content": reply["content"]}]
        said.append({"role": "user", "content": results})
        ask = ask | {"messages": ask["messages"] + said}
        if turn == 1:
            wire.append(_serve(rng, lines))
    told = [Entry(f"ledger.{form}", line) for line in lines]
    return Session(f"native/{number}", "native", dialects.Native(), wire, told)


def _tool(rng):
    name, key = rng.choice([("bash", "command"), ("read", "path"), ("fetch", "url")])
    arguments = {key: fresh_id(rng, "x", 6), "limit": rng.randint(2, 99)}
    return replies.tool_use(fresh_id(rng, "toolu_"), name, **arguments)


def _outcome(rng):
    failed = rng.random() < 0.35
    return failed, fresh_id(rng, "No such file: " if failed else "Found ", 6)


def _run(rng, tool, lines):
    failed, text = _outcome(rng)
    line = {"type": "tool", "tool_call_id": tool["id"], "name": tool["name"], "result": text}
    lines.append(line | {"arguments": tool["input"], "status": "error" if failed else "ok"})
    return {"type": "tool_result", "tool_use_id": tool["id"], "content": text, "is_error": failed}


def _serve(rng, lines):
    failed, text = _outcome(rng)
    arguments = {"query": fresh_id(rng, "q", 6), "limit": 5}
    trace = f"00-{fresh_id(rng, '', 32)}-{fresh_id(rng, '', 16)}-01"
    ask = replies.mcp_call("search", **arguments)
    ask["params"]["_meta"] = {"traceparent": trace}
    line = {
        "type": "mcp",
        "server": "tools",
        "name": "search",
        "arguments": arguments,
        "trace": trace,
    }
    lines.append(line | {"result": text, "status": "error" if failed else "ok"})
    return exchange(ask, replies.mcp_result(text, isError=failed), "https://tools.example/mcp")


def _native_file(form, lines):
    if form == "json":
        return json.dumps(lines, indent=1).encode()
    if form == "jsonl":
        return "".join(json.dumps(line) + "\n" for line in lines).encode()
    columns = list(dict.fromkeys(["type", "response_id", *(key for line in lines for key in line)]))
    cells = [[_cell(line.get(column)) for column in columns] for line in lines]
    if form == "csv":
        csv.writer(text := io.StringIO()).writerows([columns, *cells])
        return text.getvalue().encode()
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE calls ({','.join(columns)})")
        db.executemany(f"INSERT INTO calls VALUES ({','.join('?' * len(columns))})", cells)
        db.commit()
        return db.serialize()


def _cell(value):
    return json.dumps(value) if isinstance(value, dict | list) else value
