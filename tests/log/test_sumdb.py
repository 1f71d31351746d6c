"""Others' tools accept what we sign."""

import json
import os
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from replies import message, tool_use
from seamwitness.log.notes import row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store
from seamwitness.sink import messages as m
from world import World

DEBIAN_GOPATH = Path("/usr/share/gocode")


@pytest.mark.skipif(
    not (shutil.which("go") and (DEBIAN_GOPATH / "src/golang.org/x/mod").is_dir()),
    reason="needs Debian's golang-go and golang-golang-x-mod-dev",
)
def test_go_accepts_our_rows_checkpoints_and_proofs(tmp_path):
    world = World(tmp_path)
    for name in ("bash", "line\nbreak\x00", "überall — 世界", "\ud800", "x" * 5000):
        world.call(message("msg_1", tool_use(name=name)))
        world.report(close=False, later=99, record=True)
        world.operator.handle(m.RotateKey(overlap_days=len(name) % 2))
    world.stop()

    store = Store.for_reading(world.folder.log)
    notes = [row_note(body, signature) for _, body, signature in store.rows()]
    proofs, checkpoints = Proofs(store), dict(store.checkpoints())

    def encoded(proofs):
        return [[b64encode(own).decode() for own in proof] for proof in proofs]

    log = {
        "Key": world.folder.public_key.read_text().strip(),
        "Rows": [note.decode() for note in notes],
        "Checkpoints": [note.decode() for note in checkpoints.values()],
        "Inclusion": encoded(proofs.inclusion(i, len(notes)) for i in range(len(notes))),
        "Consistency": encoded(proofs.consistency(size, len(notes)) for size in checkpoints),
    }
    program = tmp_path / "check"
    subprocess.run(
        ["go", "build", "-o", program, Path(__file__).with_name("sumdb_check.go")],
        env=os.environ
        | {"GO111MODULE": "off", "GOPATH": str(DEBIAN_GOPATH), "GOCACHE": str(tmp_path / "cache")},
        check=True,
    )

    def go(**changes):
        return subprocess.run(
            [program], input=json.dumps(log | changes), capture_output=True, text=True
        )

    assert go().stdout == f"{len(notes)} {len(checkpoints)}\n"
    assert len(checkpoints) > 5
    assert go(Rows=[row.replace('"bash"', '"dash"') for row in log["Rows"]]).returncode
    assert go(Inclusion=log["Inclusion"][::-1]).returncode
    assert go(Consistency=log["Consistency"][::-1]).returncode
