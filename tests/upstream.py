"""A stand-in server on loopback whose every byte a test controls."""

import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.extensions.permessage_deflate import ServerPerMessageDeflateFactory
from websockets.server import ServerProtocol
from websockets.sync.connection import Connection as SocketConnection

from seamwitness import authority
from tls_threads import Shared


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


class Peer(BaseHTTPRequestHandler):
    """What a test's `respond(peer)` gets: the request as `seen`, and ways to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body=b"ok", status=200, headers=()):
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers = {"content-type": "application/json", **dict(headers)}
        self.wfile.write(head(status, {**dict(headers), "content-length": len(body)}) + body)

    def begin(self, status=200, headers=(), framing="chunked"):
        """`framing` is "chunked", "close", or the body's length."""
        self.framing = framing
        frame = {"chunked": {"transfer-encoding": "chunked"}, "close": {"connection": "close"}}
        extra = frame.get(framing) or {"content-length": framing}
        self.wfile.write(head(status, {**dict(headers), **extra}))

    def send(self, data):
        if data:
            self.wfile.write(
                b"%x\r\n%s\r\n" % (len(data), data) if self.framing == "chunked" else data
            )

    def end(self):
        if self.framing == "chunked":
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = self.framing == "close"

    def stream(self, events):
        self.begin(headers={"content-type": "text/event-stream"})
        for event in events:
            self.send(event)
        self.end()

    def websocket(self, deflate=True):
        """Accepts the handshake, and gives a connection of the `websockets` library."""
        offered = [ServerPerMessageDeflateFactory()] if deflate else []
        protocol = ServerProtocol(extensions=offered, max_size=None)
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        protocol.receive_data("\r\n".join([*lines, "", ""]).encode())
        protocol.send_response(protocol.accept(protocol.events_received()[0]))
        self.wfile.write(b"".join(protocol.data_to_send()))
        self.close_connection = True
        return SocketConnection(Shared(self.connection), protocol, ping_interval=None)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def _handle(self):
        if "chunked" in self.headers.get("transfer-encoding", ""):
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.trailers = dict(parse_headers(self.rfile))
        else:
            body = self.rfile.read(size := int(self.headers.get("content-length", 0)))
            if len(body) < size:
                raise ConnectionError("a request that broke off has no digest to look for")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.seen = Seen(self.command, self.path, headers, body)
        self.server.seen.append(self.seen)
        self.server.respond(self)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _handle

    def do_PATCH(self):
        """Leaves the body to `respond`."""
        self.server.respond(self)

    def log_message(self, *_):
        pass


def head(status, headers):
    lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


class Upstream(ThreadingHTTPServer):
    """With `pki`, it speaks TLS under whatever name it is asked for."""

    request_queue_size = 256

    def __init__(self, pki=None):
        super().__init__(("127.0.0.1", 0), Peer)
        self.port = self.server_port
        self.tls = pki and pki.any_name()
        self.connections = 0
        self.clear()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def clear(self):
        self.seen = []
        self.respond = Peer.answer

    def verify_request(self, *_):
        self.connections += 1
        return True

    def shutdown_request(self, request):
        with suppress(OSError):
            request.close()

    def handle_error(self, *_):
        """Tests cut connections on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Pki:
    """A CA that stands in for the public ones."""

    def __init__(self, folder):
        self.folder = folder
        self.ca = authority.new_ca()
        self.ca_file = folder / "upstream-ca.pem"
        self.ca_file.write_text(self.ca.public_pem())
        self._contexts = {}
        self._lock = threading.Lock()

    def identity_file(self, *hosts):
        """The key and the certificate, in one file."""
        path = self.folder / f"{hosts[0]}.pem"
        path.write_text(authority.issue(self.ca, *hosts).pem())
        return path

    def context(self, host):
        with self._lock:
            if host not in self._contexts:
                self._contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                self._contexts[host].load_cert_chain(self.identity_file(host))
            return self._contexts[host]

    def any_name(self):
        def choose(connection, name, _):
            connection.context = self.context(name or "127.0.0.1")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context
