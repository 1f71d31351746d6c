"""Log keys rotate, and the first still verifies everything."""

from replies import message
from seamwitness.audit import keys
from seamwitness.sink import messages as m
from world import World


def test_a_rotated_log_is_read_and_continued(tmp_path):
    world = World(tmp_path)
    first = world.folder.public_key.read_text()
    world.operator.handle(m.RotateKey(7))
    world.call(message("msg_1"))
    world.operator.handle(m.RotateKey(0))
    assert world.report().verdict == "discrepant"
    world.stop()
    world = World(tmp_path)
    assert [key.state for key in keys.listed(world.folder)] == ["overlap", "retired", "current"]
    assert world.folder.public_key.read_text() == first
