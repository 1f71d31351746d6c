"""A stdio MCP server that does as each request says, and starts far sooner than the SDK's.

Its argument is what it makes of `server/discover`: `modern`, `refuses`, `ignores` or `dies`.
"""

import json
import os
import signal
import subprocess
import sys

era = sys.argv[1]
seen, held = [], []


def say(**members):
    print(json.dumps({"jsonrpc": "2.0", **members}), flush=True)


for line in sys.stdin.buffer:
    message = json.loads(line)
    seen.append(line.decode() if len(line) < 1000 else len(line))
    id, method, params = message.get("id"), message.get("method"), message.get("params", {})
    meta = params.get("_meta", {})
    if "progressToken" in meta:
        progress = {"progressToken": meta["progressToken"], "message": params.get("mine")}
        say(method="notifications/progress", params=progress)
    if method == "server/discover" and era != "modern":
        if era == "dies":
            sys.exit(1)
        if era == "refuses":
            say(id=id, error={"code": -32602, "message": "initialize first"})
    elif method == "initialize" and params.get("refuse"):
        say(id=id, error={"code": -32602, "message": "no"})
    elif method in ("initialize", "ping", "server/discover", "seen"):
        say(id=id, result={"pid": os.getpid(), "seen": seen})
    elif method == "print":
        sys.stdout.write(params["text"].replace("$ID", json.dumps(id)) * params.get("times", 1))
        sys.stdout.flush()
    elif method == "echo":
        say(id=id, result=params)
    elif method == "hold":
        held.append((id, params.get("mine")))
    elif method == "release":
        while held:
            other, mine = held.pop()
            say(id=other, result={"mine": mine})
        say(id=id, result={})
    elif method == "subscriptions/listen":
        tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": id}}
        say(method="notifications/subscriptions/acknowledged", params=tag)
        say(id=id, result=tag)
    elif method == "cling":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        say(id=id, result={"pids": [os.getpid(), subprocess.Popen(["sleep", "600"]).pid]})
        if params.get("itself"):
            signal.pause()
    elif method == "crash":
        os._exit(7)
    elif method and id is not None:
        say(id=id, error={"code": -32601, "message": "no such method"})
