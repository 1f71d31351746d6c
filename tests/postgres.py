"""A real PostgreSQL of the caller's own, on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from harness import free_port, wait_for

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
INITDB = _DEBIAN[-1] if _DEBIAN else shutil.which("initdb")


def program(name, *arguments):
    subprocess.run(
        [Path(INITDB).with_name(name), *arguments], stdout=subprocess.DEVNULL, check=True
    )


class Postgres:
    def __init__(self, *settings, parent=None):
        self.port, self._settings = free_port(), settings
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent))
        self._as = {"cwd": self._folder, "env": {}}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._as["user"] = "nobody"
        initdb = [INITDB, "-D", "data", "-U", "hub", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, stdout=subprocess.DEVNULL, check=True, **self._as)
        self.start()

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *self._settings]
        command = [Path(INITDB).with_name("postgres"), "-D", "data", "-p", str(self.port)]
        with (self._folder / "output").open("a") as output:
            self.process = psutil.Popen(
                command + [f"--{one}" for one in settings], stderr=output, **self._as
            )
        wait_for(self._answers, 60)

    def kill(self):
        self.process.suspend()
        everyone = [self.process, *self.process.children()]
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_for(lambda: not any(map(_is_alive, everyone)))

    def url(self, name="postgres"):
        return f"postgresql://hub@127.0.0.1:{self.port}/{name}"

    def new_database(self, like="template1"):
        with psycopg.connect(self.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {(name := f'd{secrets.token_hex(4)}')} TEMPLATE {like}")
        return self.url(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(3)  # An immediate shutdown, which frees its shared memory.
        self.process.wait()
        shutil.rmtree(self._folder)

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "output").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
