"""Promise 5: what proves who one is never reaches the data folder, the output or the API."""

import json
from base64 import b64encode
from hashlib import sha256
from urllib.parse import urlsplit

from harness import API_TOKEN, read_rest
from replies import ANTHROPIC, ASK, message, tool_use

SECRETS = {
    "key": "sk-ant-api03-" + "Zq7" * 12,
    "bearer": "plainlooking-bearer-value",
    "cookie": "chocolatechipcookievalue",
    "set_cookie": "freshfromtheserverside",
    "query": "queryparametersecret",
    "path": "123456789:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw",
    "custom": "anothervendorsheadersecret",
    "password": "correct-horse-battery",
    "prompt": "a prompt that nobody may read",
    "malformed": "secretinamalformedrequest",
}


def test_no_secret_is_kept_or_printed(serve, upstream):
    s, own = SECRETS, serve()
    run = own.open_run()
    echo = tool_use(command=f"curl -H 'x: {s['bearer']}' {s['key']}", password=s["password"])
    whole = message("msg_1", echo, text=f"Yours is {s['key']}, {s['cookie']}, {s['set_cookie']}")
    upstream.respond = lambda peer: peer.answer(
        whole, headers={"set-cookie": f"id={s['set_cookie']}"}
    )
    headers = {
        "x-api-key": s["key"],
        "authorization": f"Bearer {s['bearer']}",
        "cookie": f"session={s['cookie']}",
        "x-vendor-token": s["custom"],
    }
    ask = {**ASK, "system": s["prompt"]}
    with own.client(run) as client:
        client.post(ANTHROPIC, params={"key": s["query"]}, headers=headers, json=ask)
        client.get(f"https://chat.example/bot{s['path']}/send", params={"q": s["query"]})
        client.get(f"http://127.0.0.1:9/{s['path']}?key={s['query']}", headers=headers)
        upstream.respond = lambda peer: peer.wfile.write(f"broken {s['key']}\r\n\r\n".encode())
        assert client.post(ANTHROPIC, headers=headers, json=ask).status_code == 502
    for broken in ("GET /{0} x y\r\n\r\n", "GET / HTTP/1.1\r\nAuthorization {0}\r\n\r\n"):
        with own.tunnel("a.example:443", run, "a.example") as sock:
            sock.sendall(broken.format(s["malformed"]).encode())
            read_rest(sock)
    own.close_run(run)
    served = json.dumps([own.exchanges(), own.report(run, b"")])
    own.stop()

    token = urlsplit(run["proxy_url"]).password
    tokens = [token, b64encode(f"coder:{token}".encode()).decode(), API_TOKEN]
    files = [path.read_bytes() for path in own.folder.rglob("*") if path.is_file()]
    assert any(b"api.anthropic.com" in data for data in files)
    for secret in [*SECRETS.values(), *tokens, sha256(s["key"].encode()).hexdigest()]:
        assert not any(secret.encode() in data for data in [*files, served.encode()]), secret


def test_one_key_has_one_fingerprint_across_runs(sidecar, run):
    other = sidecar.open_run(run["agent"])
    for which, key in ((run, "first-key"), (other, "first-key"), (other, "second-key")):
        with sidecar.client(which) as client:
            client.get("https://a.example/", headers={"x-api-key": key})
    rows = [*sidecar.rows("request", run), *sidecar.rows("request", other)]
    first, again, second = (row["credentials"]["x-api-key"] for row in rows)
    assert first == again != second
    assert rows[0]["target"] != rows[1]["target"] == rows[2]["target"]


def test_the_data_folder_is_private_and_the_certs_folder_has_no_key(sidecar):
    assert sidecar.data.stat().st_mode & 0o077 == 0
    ca, mark, key = sorted(sidecar.certs.iterdir())
    assert (ca.name, mark.suffix, key.name) == ("ca.pem", ".mark", "log.vkey")
    assert "PRIVATE" not in sidecar.ca.read_text() + sidecar.key.read_text()
