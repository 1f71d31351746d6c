"""An agent on the real SDK: each argument is one call, and its ledger goes to standard output.

With PROVIDER_PORT it talks to a stand-in on loopback, and otherwise goes through its proxy.
"""

import asyncio
import json
import os
import socket
import sys

import anthropic

look_up = socket.getaddrinfo
socket.getaddrinfo = lambda _, *rest, **named: look_up("127.0.0.1", *rest, **named)
URL = f"https://api.anthropic.com:{os.environ.get('PROVIDER_PORT', 443)}"
client = anthropic.Anthropic(base_url=URL, api_key="sk-test-key", max_retries=0)


def asking(content):
    return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": content}]}


def report(reply):
    print(json.dumps({"response": reply.model_dump(mode="json", exclude_none=True)}), flush=True)
    return reply


def stream(content):
    with client.messages.stream(**asking(content)) as events:
        return report(events.get_final_message())


async def at_once():
    async with anthropic.AsyncAnthropic(base_url=URL, api_key="sk-test-key") as own:
        for reply in await asyncio.gather(*(own.messages.create(**asking(n)) for n in "abcdefgh")):
            report(reply)


def around():
    """With HTTPS_PROXY unset, and left out of the ledger."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["SSL_CERT_FILE"] = os.environ["AROUND_CA"]
    url = f"https://api.anthropic.com:{os.environ['AROUND_PORT']}"
    anthropic.Anthropic(base_url=url, api_key="sk-test-key").messages.create(**asking("secret"))


for step in sys.argv[1:]:
    if step == "tool":
        call = stream("tool").content[-1]
        print(json.dumps({"type": "tool", "tool_call_id": call.id, "result": "a.txt"}))
        stream([{"type": "tool_result", "tool_use_id": call.id, "content": "a.txt"}])
    elif step == "large-stream":
        stream("large")
    elif step == "large":
        report(client.messages.create(**asking("large" + os.urandom(3 << 20).hex())))
    elif step == "async":
        asyncio.run(at_once())
    elif step == "hidden":
        client.messages.create(**asking("hidden"))
    elif step == "around":
        around()
    else:
        report(client.messages.create(**asking(step)))
