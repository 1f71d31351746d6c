"""A fault while the keys and the databases are made must not leave a folder that nobody can use."""

import logging
import os
import shutil

import psutil

from faults.injections import at_each_call
from faults.operations import WATCHED
from faults.tracing import Trace
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.log.verify import verify
from seamwitness.settings import Settings
from seamwitness.sink import client, messages


def first_start(trial, rng, count):
    settings = Settings(data=trial.data)
    logging.disable()

    def be_the_sink():
        client.ask_or_write(settings, messages.AddAgent("coder", "0" * 64))

    def attempt(*injection):
        shutil.rmtree(trial.data, ignore_errors=True)
        waiting, go = os.pipe()
        if not (pid := os.fork()):  # Imports would take ten times as long as the start.
            try:
                os.close(go)
                if os.read(waiting, 1):
                    be_the_sink()
            finally:
                os._exit(0)
        with Trace(psutil.Process(pid), trial.folder, WATCHED, *injection) as trace:
            os.write(go, b"!")
            os.waitpid(pid, 0)
        os.close(waiting)
        os.close(go)
        try:
            be_the_sink()
            folder = settings.folder
            result = verify(Store.for_reading(folder.log), Verifier.load(folder.public_key))
            assert result.status == "valid", result
        except Exception as error:
            trial.outcome.wrong.append(f"after {injection}, the next start gave {error!r}")
        return True, trace.calls

    at_each_call(trial, rng, count, attempt)
