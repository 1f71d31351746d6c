"""The intake's client, against answers in each form that HTTP allows, and over TLS."""

import socket
import threading
import time
from contextlib import contextmanager

import pytest

from seamwitness import intake
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.observers.intake_client import InsteadError, IntakeClient
from seamwitness.observers.surroundings import Proxy

DONE = b"HTTP/1.1 204 No Content\r\n\r\n"
INSTEAD = b"HTTP/1.1 403 Forbidden\r\nseamwitness-instead: 1\r\n"


@contextmanager
def answering(*parts):
    """Gives a client, and the number of the connection on which each request came."""
    seen = []

    def answer(sock, number):
        with sock:
            while sock.recv(65536):
                seen.append(number)
                for part in parts:
                    time.sleep(0.01)  # So that the parts arrive apart.
                    sock.sendall(part) if part else sock.shutdown(socket.SHUT_WR)

    def accept():
        for number in range(2):
            try:
                sock = listener.accept()[0]
            except OSError:
                return
            answer(sock, number)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        client = IntakeClient(Proxy(False, *listener.getsockname(), ""), None, "record")
        yield client, seen
        client._connection.close()


def send(client):
    try:
        return client.insist("POST", intake.STDIO_PATH, b"{}", 0)
    except InsteadError as refused:
        return refused.body


@pytest.mark.parametrize(
    ("parts", "body", "connections"),
    [
        ([DONE], b"", [0, 0]),
        ([DONE[:10], DONE[10:-2], DONE[-2:]], b"", [0, 0]),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", DONE], b"", [0, 0]),
        ([b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"], b"", [0, 1]),
        ([b"HTTP/1.0 204 No Content\r\n\r\n"], b"", [0, 1]),
        ([INSTEAD + b"content-length: 2\r\n\r\nn", b"o"], b"no", [0, 0]),
        ([INSTEAD + b"transfer-encoding: chunked\r\n\r\n2\r\nno\r\n", b"0\r\n\r\n"], b"no", [0, 0]),
        ([INSTEAD + b"\r\nno", None], b"no", [0, 1]),
    ],
)
def test_an_answer_is_read_to_its_end_and_no_further(parts, body, connections):
    with answering(*parts) as (client, seen):
        assert [send(client), send(client)] == [body, body]
    assert seen == connections


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([None], "closed connection without response"),
        ([b"SSH-2.0-OpenSSH\r\n"], "its answer is not HTTP"),
        ([b"HTTP/1.1 503 Down\r\ncontent-length: 27\r\n\r\n", DONE], "it answered 503"),
    ],
)
def test_nothing_else_counts_as_durable(parts, words):
    with answering(*parts) as (client, _), pytest.raises(SinkDownError, match=words):
        send(client)


def test_a_proxy_with_tls_must_be_trusted(serve, pki):
    own = serve("--proxy-tls-cert", pki.identity_file("127.0.0.1"))
    proxy = Proxy.parse(own.open_run()["proxy_url"], "")
    status = ("GET", intake.STATUS_PATH, None, 0)
    trusting = IntakeClient(proxy, str(pki.ca_file), "record")
    assert [trusting.insist(*status), trusting.insist(*status)] == [b"", b""]
    trusting._connection.close()
    with pytest.raises(SeamwitnessError, match=r"not trusted \(.+\); add its CA to the CA file"):
        IntakeClient(proxy, None, "record").insist(*status)
