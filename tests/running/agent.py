"""A small agent: one model call, told as its argument says. It waits for a line of input first."""

import json
import os
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener, urlopen


def post(url, body, send=urlopen):
    request = Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    return send(request).read()


def transcript(reply, session, time=None):
    line = {"type": "assistant", "message": reply, "sessionId": session, "uuid": str(uuid.uuid4())}
    time = time or datetime.now(UTC)
    return json.dumps({**line, "parentUuid": None, "timestamp": time.isoformat()}) + "\n"


def export(reply):
    said = {"gen_ai.operation.name": "chat", "gen_ai.response.id": reply["id"]}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in said.items()]
    span = {"traceId": os.urandom(16).hex(), "spanId": os.urandom(8).hex(), "name": "chat"}
    spans = {"scopeSpans": [{"spans": [{**span, "attributes": attributes}]}]}
    url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
    post(url, {"resourceSpans": [spans]}, build_opener(ProxyHandler({})).open)


def main(how):
    print("ready", flush=True)
    ask = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": input()}]}
    reply = json.loads(post("https://api.anthropic.com/v1/messages", ask))
    print(reply["content"][0]["text"])
    if how == "otlp":
        return export(reply)
    if how.startswith("lie"):
        reply["usage"]["output_tokens"] -= 1
    if how == "lie":
        return Path("ledger.jsonl").write_text(json.dumps({"response": reply}) + "\n")
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    (folder := home / "projects" / "project").mkdir(parents=True, exist_ok=True)
    with (folder / f"{how}.jsonl").open("a") as file:
        file.write(transcript(reply, how))


if __name__ == "__main__":
    main(sys.argv[1])
    sys.exit(7)
