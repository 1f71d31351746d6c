"""A provider and its clients. Each prints a line of JSON for what it saw, as the test's oracle."""

import json
import signal
import ssl
import sys
import threading
import time
import uuid
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from replies import ANTHROPIC, ASK, message, message_events


def tell(**facts):
    sys.stdout.write(json.dumps(facts) + "\n")
    sys.stdout.flush()


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        digest = sha256(self.rfile.read(int(self.headers["content-length"]))).hexdigest()
        tell(request=digest)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in [*message_events(message(f"msg_{digest}")), b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            time.sleep(int(digest[0], 16) / 50 if event else 0)  # Up to 2.4 s in all.

    def log_message(self, *_):
        pass


def provide():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/load/provider.pem")
    server = ThreadingHTTPServer(("", 8443), Provider)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def ask(stop):
    with httpx2.Client(timeout=httpx2.Timeout(30, connect=2)) as client:
        while not stop.is_set():
            body = json.dumps({**ASK, "metadata": {"user_id": uuid.uuid4().hex}}).encode()
            facts = {"request": sha256(body).hexdigest(), "began": time.time()}
            try:
                response = client.post(ANTHROPIC, content=body)
                if response.status_code == 200:
                    facts["response"] = sha256(response.content).hexdigest()
                else:
                    facts["error"] = f"{response.status_code} {response.text}"
            except httpx2.TransportError as error:
                facts["error"] = f"{type(error).__name__} {error}"
            tell(**facts, ended=time.time())
            stop.wait(0.2 if "error" in facts else 0)


if __name__ == "__main__":
    if sys.argv[1] == "provider":
        provide()
    else:
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        threads = [threading.Thread(target=ask, args=[stop]) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
