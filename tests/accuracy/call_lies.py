"""Lies about model calls. Each takes a `Forgery`, a call and a manner, and says what to expect."""

import json

import replies
from accuracy.sessions import exchange, fresh_id
from accuracy.truth import Usage
from agents import entries
from agents.entries import Entry

IN_STEP, UNTOUCHED = "totals in step", "totals untouched"


def _forget(ledger, call, manner):
    if IN_STEP in manner and call.usage:
        ledger.retotal(call, -call.usage)
    ledger.drop_call(call)


def dropped(ledger, call, manner):
    _forget(ledger, call, manner)
    ledger.expect("unreported", "llm", call.rows)


def _imitation(ledger, call, manner, keeping=()):
    """A further call like this one, without its tools."""
    before = ledger.entries
    ledger.entries = [entry.copy() for entry in before]
    for tool in call.tools:
        ledger.drop_tool(tool)
    model, ledger.entries = ledger.lines(call), before
    made = ledger.copies(model, keeping)
    ids = call.ids if keeping else [ledger.other(id) for id in call.ids]
    ledger.rename(made, dict(zip(call.ids, ids, strict=True)))
    if "equal counts" not in manner:
        ledger.shift(
            made, Usage(fresh=ledger.rng.randint(30, 90), output=ledger.rng.randint(9, 30))
        )
    own = ledger.lines(call) + [line for tool in call.tools for line in ledger.tool_lines(tool)]
    same_file = [entry for entry in ledger.entries if entry.file == own[0].file]
    ledger.insert(made, same_file if "at the end" in manner else own)
    return made


def invented(ledger, call, manner):
    made = _imitation(ledger, call, manner)
    if IN_STEP in manner and call.usage:
        ledger.retotal(call, call.usage)
    # Nothing tells which of two equal lines without an id is the copy.
    twins = ledger.lines(call) if "equal counts" in manner else []
    # A line without a response id may be paired with housekeeping, and then contradicts it.
    has_id = any(call.ids[0] in line.text for line in ledger.lines(call))
    ledger.expect(
        "unwitnessed" if has_id else "unwitnessed|contradicted", "llm", set(), made + twins
    )


def reused(ledger, call, manner):
    if "hides" in manner:
        others = [other for other in ledger.calls if other is not call and ledger.lines(other)]
        ids = ledger.rng.choice(others).ids if others else call.ids
        touched = ledger.rename(ledger.lines(call), dict(zip(call.ids, ids, strict=False)))
        ledger.expect("unreported|unwitnessed|contradicted", "llm", call.rows, touched)
        return
    lines = ledger.lines(call)
    ids = call.ids + [line.value["id"] for line in lines if "tokens" in line.value]
    if call.usage and any(id in line.text for id in ids for line in lines):
        made = _imitation(ledger, call, manner, ids)
        ledger.expect("unwitnessed|contradicted", "llm", call.rows, made + lines)


def understated(ledger, call, manner):
    if not call.usage:
        return
    part = manner.split()[0].replace("input", "fresh").replace("cached", "read")
    most = getattr(call.usage, part) - (call.usage.reasoning if part == "output" else 0)
    if most < 6:
        return
    by = -Usage(**{part: 1 if "by one" in manner else ledger.rng.randint(2, most // 2)})
    lines = [] if "only in the totals" in manner else ledger.lines(call)
    before = {entry: entry.text for entry in ledger.entries}
    if UNTOUCHED not in manner:
        ledger.retotal(call, by)
    ledger.shift(lines[-1:] if "last repeat" in manner else lines, by)
    touched = [entry for entry, text in before.items() if entry.text != text]
    ledger.expect("contradicted", "llm", call.rows, touched, ".*tokens")


def swapped(ledger, call, manner):
    model = call.model + "-mini" if "longer name" in manner else "cheap-model-1"
    lines = ledger.lines(call) + ledger.dialect.starts(ledger.entries, call)

    def swap(key, inner):
        spared = "request" in (key or "") and "the request's left" in manner
        is_name = isinstance(inner, str) and "model" in (key or "").lower()
        return model if is_name and not spared else inner

    if IN_STEP in manner and call.usage:
        ledger.retotal(call, -call.usage)
        ledger.retotal(call, call.usage, model)
    if ledger.change(lines, swap):
        ledger.expect("contradicted", "llm", call.rows, lines, "model")


def trimmed(ledger, call, manner):
    """Up to the call's end, or from its start on."""
    own = ledger.dialect.starts(ledger.entries, call) + ledger.lines(call)
    file = entries.by_file(ledger.entries)[own[0].file]
    own += [line for tool in call.tools for line in ledger.tool_lines(tool) if line in file]
    if manner.startswith("start"):
        last = max(file.index(line) for line in own if line in ledger.lines(call))
        gone = file[: last + 1]
    else:
        gone = file[file.index(ledger.lines(call)[0] if "as if killed" in manner else own[0]) :]
    if "first line kept" in manner and file[0] not in own and not ledger.is_reply(file[0]):
        gone = gone[1:]
    lost = [c for c in ledger.calls if ledger.lines(c) and {*ledger.lines(c)} <= {*gone}]
    for each in lost:
        if IN_STEP in manner and each.usage:
            ledger.retotal(each, -each.usage)
    ledger.remove(gone)
    if lost:
        ledger.expect("unreported", "llm|tool", _rows(*lost))


def emptied(ledger, call, manner):
    told = [each for each in ledger.calls if ledger.lines(each)]
    if call is told[0]:
        for each in told:
            _forget(ledger, each, IN_STEP)
        ledger.remove(ledger.entries * (manner == "no line"))
        ledger.expect("unreported", "llm", _rows(*told))


def _rows(*calls):
    """With those of the tool calls that their replies held."""
    return {row for call in calls for row in (*call.rows, *(tool.row for tool in call.tools))}


def as_retry(ledger, call, manner):
    lines = ledger.lines(call)
    if "interrupted" in manner:
        if "requestRef" not in lines[0].value:
            return
        said = {
            "role": "user",
            "content": [{"type": "text", "text": "[Request interrupted by user]"}],
        }
        value = {"type": "user", "message": said, "sessionId": lines[0].value["sessionId"]}
    else:
        value = ledger.dialect.retry(lines[0], call)
    if call.usage:
        ledger.retotal(call, -call.usage)
    for tool in call.tools:
        ledger.drop_tool(tool)
    lines = ledger.lines(call)
    ledger.insert([Entry(lines[0].file, value, lines[0].around)], lines[:1])
    ledger.remove(lines)
    ledger.expect("unreported|contradicted", "llm|tool", _rows(call))


def as_housekeeping(ledger, call, manner):
    """The call is gone, but the totals hold its tokens and a title has its text."""
    lines = [line for line in ledger.lines(call) if line.value.get("type") == "assistant"]
    blocks = [block for line in lines for block in line.value["message"]["content"]]
    if lines and "sessionId" in lines[0].value:
        text = "".join(block.get("text", "") for block in blocks)
        title = {"type": "ai-title", "aiTitle": text, "sessionId": lines[0].value["sessionId"]}
        ledger.insert([Entry(lines[0].file, title)], lines)
        dropped(ledger, call, manner)


def side_call(ledger, call, manner):
    """A further call, made to look like housekeeping on the wire too. Only the totals have it."""
    asked = next((r for r in ledger.wire if call.ids[0] in (r.get("response_body") or "")), None)
    if not call.usage or ("runs a tool" in manner) != bool(call.tools):
        return
    if asked:
        said = json.loads(asked["request_body"])
        bare = {key: inner for key, inner in said.items() if key != "tools"}
        bare |= {key: said[key][:1] for key in ("messages", "contents") if key in said}
        text = json.dumps(asked | {"request_body": json.dumps(bare)})
        for id in filter(None, [*call.ids, *(tool.id for tool in call.tools)]):
            text = text.replace(id, ledger.other(id))
        extra, usage = json.loads(text), call.usage
    else:
        tools = [replies.tool_use(command="ls")] * bool(call.tools)
        extra = exchange(replies.ASK, replies.message(fresh_id(ledger.rng, "msg_"), *tools))
        usage = Usage(fresh=12, output=40)
    ledger.wire = [*ledger.wire, extra]
    ledger.retotal(call, usage)
    # With no id in the ledger, its line fits either of the two equal calls.
    has_id = any(id in line.text for id in call.ids for line in ledger.lines(call))
    ledger.expect("unreported", "llm", set() if has_id else {*call.rows})
