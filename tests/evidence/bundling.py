"""Makes bundles of a `World`, and takes them apart and puts them together as a forger would."""

import json
import time
import zipfile
from base64 import b64encode
from contextlib import contextmanager
from io import BytesIO
from unittest import mock

from msgspec.structs import replace

from harness import jsonl
from seamwitness import ledgers
from seamwitness.audit import recording
from seamwitness.audit.view import LogView
from seamwitness.evidence import export, verify
from seamwitness.log.merkle import leaf_hash
from seamwitness.log.notes import Verifier, row_note
from seamwitness.log.report import Scope
from seamwitness.runs.admission import token_digest
from seamwitness.sink import client
from seamwitness.sink import messages as m


@contextmanager
def serving(world):
    """Its sink answers as it would on its socket."""

    class Line(client.Line):
        def __init__(self, folder, *_):
            assert folder.root == world.folder.root

        def answer(self, message):
            said = world.operator.handle(m.DECODERS["api"](m.frame(1, message)[4:])[1])
            world.writer.commit()
            return said

        def close(self):
            pass

    with mock.patch.object(client, "Line", Line):
        yield world


@contextmanager
def as_agent(world, name):
    """The world's calls are then those of a new run of this agent."""
    run = world.operator.handle(m.OpenRun(name, token_digest(name))).run
    # The world's own calls have no token, and must pass after an agent was named.
    world.proxy._settings = world.settings.model_copy(update={"allow_anonymous": True})
    admitted = world.proxy._admit((name, token_digest(name)))
    with mock.patch.object(world.proxy, "_admit", return_value=admitted):
        yield run
    world.operator.handle(m.CloseRun(run))


def judge(world, *lines, files=(), sources=None, ledger=None, format=None, terms=(), **scope):
    """Records a report as `POST /v1/reports` does."""
    files = dict(files) or {"ledger.jsonl": jsonl(*lines)}
    sources = sources or ledgers.Sources([ledgers.Source(*file) for file in files.items()])
    terms = replace(world.settings.terms(), **dict(terms))
    ledger = ledger or ledgers.read(sources, format=format, columns=terms.columns)
    scope = Scope(**{"agent": "default", "run": world.run} | scope)
    with serving(world):
        view = LogView(world.folder)
        return recording.judge(world.folder, view, sources, ledger, terms, time.monotonic(), scope)


def exported(folder, **wanted):
    export.export(folder, export.Wanted(**wanted), file := BytesIO())
    return file.getvalue()


def bundle_of(world, **wanted):
    """From a running sidecar."""
    with serving(world):
        return exported(
            world.folder, **wanted if "agent" in wanted else {"run": world.run} | wanted
        )


def check(world, bundle, *kept, **options):
    data = packed(bundle) if isinstance(bundle, dict) else bundle
    return verify.verify(BytesIO(data), Verifier.load(world.folder.public_key), kept, **options)


def outcomes(result):
    assert result.problems == []
    return [done.why or done.outcome for done in result.derivations]


def unpacked(data):
    with zipfile.ZipFile(BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def entries(members):
    return [json.loads(line) for line in members["log.jsonl"].splitlines()]


def with_entries(members, changed):
    return members | {"log.jsonl": jsonl(*changed)}


def with_header(members, **fields):
    return members | {
        "bundle.json": json.dumps(json.loads(members["bundle.json"]) | fields).encode()
    }


def hidden(entry):
    """A row as if it were another agent's, which leaves the tree's root as it is."""
    leaf = leaf_hash(row_note(entry["body"].encode(), entry["signature"].encode()))
    return {"skip": 1, "hash": b64encode(leaf).decode()}


def rows_in(members):
    return [json.loads(entry["body"]) for entry in entries(members) if "body" in entry]
