"""Real clients, which read their CA file once, go on working while the CA rotates."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from harness import clean_environment, cli, wait_for
from pkis import make_ca, strict
from seamwitness import authority

PYTHON = """
import os, ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
for url in sys.stdin:
    try:
        print(urllib.request.urlopen(url, context=context).status, flush=True)
    except OSError:
        print("failed", flush=True)
"""
NODE = """
const { port } = new URL(process.env.HTTPS_PROXY);
require("readline").createInterface(process.stdin).on("line", (url) => {
  const servername = new URL(url).hostname, failed = () => console.log("failed");
  require("http").request({ host: "127.0.0.1", port, method: "CONNECT", path: `${servername}:443` })
    .on("connect", (_, socket) => require("https").get(url, {
      createConnection: () => require("tls").connect({ socket, servername }),
    }, (response) => console.log(`${response.resume().statusCode}`)).on("error", failed))
    .on("error", failed).end();
});
"""
CURL = "while read url; do curl -fs -o /dev/null $url && echo 200 || echo failed; done"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if missing := [name for name in ("curl", "node", "go") if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    folder = tmp_path_factory.mktemp("go")
    subprocess.run(
        ["go", "build", "-o", folder / "agent", Path(__file__).with_name("ca_agent.go")],
        env=os.environ | {"GOCACHE": str(folder / "cache"), "CGO_ENABLED": "0"},
        check=True,
    )
    return {
        "python": [sys.executable, "-c", PYTHON],
        "node": ["node", "-e", NODE],
        "curl": ["sh", "-c", CURL],
        "go": [folder / "agent"],
    }


def test_four_clients_with_either_ca_through_each_kind_of_rotation(
    serve, upstream, programs, tmp_path
):
    own = serve("--workers=2")
    make_ca(tmp_path, "root", "nameConstraints=critical,permitted;DNS:example")
    team = make_ca(tmp_path, "team", issuer="root", pathlen=0)

    def agents(name):
        """They have only the root of the CA that is the current one now."""
        certificates = authority.load_certificates(own.ca)
        root = next(c for c in certificates if c.subject == c.issuer)
        (file := tmp_path / f"trusted-{name}.pem").write_text(authority.as_pem([root]))
        names = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE")
        variables = clean_environment(HTTPS_PROXY=own.proxy_url, **dict.fromkeys(names, str(file)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        return {
            name: stack.enter_context(subprocess.Popen(command, env=variables, **pipes))
            for name, command in programs.items()
        }

    def answers(processes):
        for process in processes.values():
            process.stdin.write("https://a.example/\n")
        return {name: process.stdout.readline().strip() for name, process in processes.items()}

    fine, failed = dict.fromkeys(programs, "200"), dict.fromkeys(programs, "failed")
    with ExitStack() as stack:
        old = agents("first")
        assert answers(old) == fine
        # The old vouches for the new, twice; then the intermediate may not, so the new does.
        for step, flags in enumerate([[], ["--from", team], ["--unconstrained"]]):
            assert cli("ca", "rotate", *flags, "--data", own.data).returncode == 0
            new = agents(step)
            assert (answers(old), answers(new)) == (fine, fine), flags
            assert cli("ca", "retire", "--data", own.data).returncode == 0
            assert (answers(old), answers(new)) == (failed, fine), flags
            old = new


def test_no_call_fails_while_two_workers_rotate_under_load(serve, upstream):
    own = serve("--workers=2")
    trusted, results, stop = strict(own.ca.read_text()), [], threading.Event()

    def work(headers):
        with httpx2.Client(proxy=own.proxy_url, verify=trusted, trust_env=False) as client:
            while not stop.is_set():
                try:
                    results.append(client.get("https://a.example/", headers=headers).status_code)
                except httpx2.HTTPError as error:
                    results.append(error)

    kinds = [{}, {"connection": "close"}] * 2
    threads = [threading.Thread(target=work, args=[headers]) for headers in kinds]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: len(results) > 50)
        assert cli("ca", "rotate", "--data", own.data).returncode == 0
        before = len(results)
        wait_for(lambda: len(results) > before + 100 and own.output.count("the CA is") == 2)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert set(results) == {200}
    wait_for(lambda: len(own.rows("certificates")) > 1)
    own.stop()
    assert (len(own.rows("certificates")), own.rows("refusal")) == (2, [])
