"""A TLS socket that two threads can share."""

import select
import ssl
import threading
import time


class Shared:
    """The sync classes of `websockets` read in one thread and write in another.

    OpenSSL does not allow that: about one handshake request in a thousand is never sent.
    """

    def __init__(self, sock):
        self._sock, self._lock, self._timeout = sock, threading.Lock(), None
        sock.setblocking(False)

    def __getattr__(self, name):
        return getattr(self._sock, name)

    def settimeout(self, seconds):
        self._timeout = seconds

    def recv(self, size):
        return self._alone(self._sock.recv, size, writes=False)

    def sendall(self, data):
        rest = memoryview(data)
        while rest:
            rest = rest[self._alone(self._sock.send, rest[:65536], writes=True) :]

    def _alone(self, action, argument, writes):
        start = time.monotonic()
        while self._timeout is None or time.monotonic() - start <= self._timeout:
            with self._lock:
                try:
                    return action(argument)
                except (ssl.SSLWantReadError, ssl.SSLWantWriteError, BlockingIOError):
                    ready = select.poll()
                    ready.register(self._sock, select.POLLOUT if writes else select.POLLIN)
            ready.poll(50)  # Briefly, since the other thread may close the socket.
        raise TimeoutError

    def shutdown(self, how):
        with self._lock:
            self._sock.shutdown(how)

    def close(self):
        with self._lock:
            self._sock.close()
