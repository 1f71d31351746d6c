"""Schemathesis makes requests from the API's own description, and holds the answers to it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import API_TOKEN, clean_environment, jsonl
from replies import ASK, message, tool_use

SEED = os.environ.get("SCHEMATHESIS_SEED", "1")
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")


@pytest.mark.timeout(900)
def test_schemathesis_finds_nothing(serve, upstream, tmp_path):
    own = serve()
    run = own.open_run()
    upstream.respond = lambda peer: peer.answer(message("msg_1", tool_use()))
    with own.client(run) as client:
        client.post("https://api.anthropic.com/v1/messages", json=ASK)
    own.close_run(run)
    own.report(run, jsonl({"response_id": "msg_2"}))

    done = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("--config-file", Path(__file__).with_name("schemathesis.toml")),
            *("run", f"{own.api_url}/openapi.json"),
            *("--header", f"Authorization: Bearer {API_TOKEN}", "--checks", "all"),
            *("--seed", SEED, "--max-examples", EXAMPLES, "--no-color", "--no-shrink"),
        ],
        cwd=tmp_path,
        env=clean_environment(COLUMNS="200"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a request failed" not in own.output
    own.stop()
    assert own.verify().returncode == 0
