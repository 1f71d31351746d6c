"""Lines as Claude Code writes them, and the calls on the wire that they tell of."""

from datetime import UTC, datetime, timedelta
from itertools import count

from harness import jsonl
from replies import ASK, message, message_events

SESSION = "11111111-1111-4111-8111-111111111111"
MODEL = message()["model"]
TOOLS = [{"name": name, "input_schema": {}} for name in ("Bash", "Read", "Agent")]
_ticks = count()


def now():
    """Never the same twice, and never before a test's recording began."""
    return (datetime.now(UTC) + timedelta(seconds=next(_ticks))).isoformat()


def ask(world, reply, *results, tools=TOOLS, upto=None, **how):
    messages = [*ASK["messages"], {"role": "user", "content": list(results)}]
    asked = {**ASK, "model": MODEL, "messages": messages, "tools": tools}
    headers = {"request-id": f"req_{reply['id']}"}
    world.call(message_events(reply)[:upto], asked, headers=headers, **how)
    return reply


def result(id="toolu_1", content="a.txt", **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def line(type, **fields):
    usual = {"sessionId": SESSION, "uuid": f"u{next(_ticks)}", "timestamp": now(), "cwd": "/p"}
    return {"type": type, **usual, **fields}


def user(*content, **fields):
    content = content[0] if isinstance(content[0], str) else list(content)
    return line("user", message={"role": "user", "content": content}, **fields)


def request(id, **fields):
    made = line("api-request", id=id, params={"model": MODEL}, **fields)
    del made["uuid"]
    return made


def blocks(reply, **fields):
    fields = {"requestId": f"req_{reply['id']}", "requestRef": reply["id"], **fields}
    return [
        line("assistant", message={**reply, "content": [b]}, **fields) for b in reply["content"]
    ]


def turn(reply, **fields):
    return [request(reply["id"], **fields), *blocks(reply)]


def usage_of(*replies):
    given, made = (sum(r["usage"][f"{n}_tokens"] for r in replies) for n in ("input", "output"))
    return {f"{MODEL}[1m]": {"inputTokens": given, "outputTokens": made}}


def cost(*replies, session=SESSION):
    usage = usage_of(*replies)
    return {"type": "cost-state", "sessionId": session, "startTime": 1, "modelUsage": usage}


def folder(*lines, **others):
    """`others` are the lines of sub-agents, by their ids."""
    files = {f"-p/{SESSION}.jsonl": jsonl(*lines)}
    for agent, own in others.items():
        marked = ({**one, "agentId": agent, "isSidechain": True} for one in own)
        files[f"-p/{SESSION}/subagents/agent-{agent}.jsonl"] = jsonl(*marked)
    return files


def printed(type, **fields):
    return {"type": type, "session_id": SESSION, "uuid": f"u{next(_ticks)}", **fields}


def init():
    return printed("system", subtype="init", cwd="/p", model=MODEL)


def printed_blocks(reply, **fields):
    early = {**reply, "stop_reason": None, "usage": {**reply["usage"], "output_tokens": 1}}
    return [
        printed("assistant", message={**early, "content": [b]}, **fields) for b in reply["content"]
    ]


def printed_user(*content, **fields):
    return printed("user", message={"role": "user", "content": list(content)}, **fields)


def ending(*replies, **fields):
    usage = usage_of(*replies)
    usual = {"modelUsage": usage, "model_usage_since_last_result": usage, "result": "Hi"}
    return printed("result", subtype="success", is_error=False, **usual | fields)


def stream(*lines):
    return {"out.jsonl": jsonl(init(), *lines)}
