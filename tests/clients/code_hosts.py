"""Stand-ins for a git host and two package registries. Each is an `upstream.respond`."""

import io
import os
import subprocess
import tarfile
import zipfile
from base64 import b64encode
from hashlib import sha256, sha512

WHEEL = "greeting-1.0-py3-none-any.whl"


def git_host(root):
    """Git's own server, on the repositories in `root`."""

    def respond(peer):
        seen = peer.seen
        path, _, query = seen.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": seen.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": seen.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": seen.headers.get("content-encoding", ""),
            "HTTP_GIT_PROTOCOL": seen.headers.get("git-protocol", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=seen.body, env=variables)
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        peer.answer(body, int(headers.pop("Status", "200")[:3]), headers)

    return respond


def python_index(source):
    """Serves the package `greeting`, whose one module is `source`."""
    files = {
        "greeting.py": source,
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    wheel = buffer.getvalue()
    link = f'<a href="/{WHEEL}#sha256={sha256(wheel).hexdigest()}">{WHEEL}</a>'
    return _static({"/simple/greeting/": link.encode(), f"/{WHEEL}": wheel}, "text/html")


def npm_registry(url, source):
    """Serves the package `greeting`, whose index.js is `source`."""
    files = {"package.json": '{"name": "greeting", "version": "1.0.0"}', "index.js": source}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    tarball = buffer.getvalue()
    integrity = f"sha512-{b64encode(sha512(tarball).digest()).decode()}"
    dist = {"tarball": f"{url}/greeting.tgz", "integrity": integrity}
    versions = {"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": dist}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return _static({"/greeting": listing, "/greeting.tgz": tarball}, "application/json")


def _static(pages, listing_type):
    def respond(peer):
        path = peer.seen.path
        if path not in pages:
            peer.answer(b"", 404)
        elif peer.seen.method == "HEAD":
            peer.answer(b"", 405)
        else:
            kind = "application/octet-stream" if "." in path else listing_type
            peer.answer(pages[path], headers={"content-type": kind})

    return respond
