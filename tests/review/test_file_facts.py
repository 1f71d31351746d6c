"""Provenance of a file, in a real folder."""

import pytest

from evidence.bundling import serving
from review import kit
from review.observing import watched
from review.test_provenance import check, says
from seamwitness.log import rows
from seamwitness.observers.workspace import changes
from seamwitness.sink import messages as m
from world import World

BACKED, ABSENT = "backed workspace", "absent"
OUTSIDE, UNSURE = "unknown no_workspace", "unknown workspace_unsure"
SECRET = "sk-ant-api03-" + "a" * 40
SCRIPT = f"""
echo two > src/changed; echo one > src/same; chmod 700 src/mode; rm src/gone
echo > new; echo > brief; rm brief; mkdir was; rmdir was
echo > {SECRET}; mkdir cache; echo > cache/x
"""


def folder(root):
    (root / "src").mkdir()
    for name in ("changed", "same", "mode", "gone", "kept"):
        (root / "src" / name).write_text("one\n")
    (root / "link").symlink_to("src")
    return root


@pytest.fixture
def root(tmp_path_factory):
    return folder(tmp_path_factory.mktemp("work"))


@pytest.fixture(scope="module", params=["run", "run in src", "run above", "watch", "seen as"])
def worked(request, tmp_path_factory):
    """With the folder's path as the agent sees it."""
    world, root = World(tmp_path_factory.mktemp("log")), folder(tmp_path_factory.mktemp("work"))
    starts = {"run": str(root), "run in src": f"{root}/src", "run above": str(root.parent)}
    seen_as = ["/project"] * (request.param == "seen as")
    watched(world, root, SCRIPT, works_in=starts.get(request.param), seen_as=seen_as)
    yield world, seen_as[0] if seen_as else root
    world.stop()


def test_a_whole_observation_backs_a_change_or_lacks_it(worked):
    world, root = worked
    expected = {
        "src/changed": (BACKED, ABSENT),
        "./src//changed": (BACKED, ABSENT),
        SECRET: (BACKED, ABSENT),
        "cache/x": (BACKED, ABSENT),
        "src/gone": (ABSENT, BACKED),
        "brief": (BACKED, BACKED),
        "src/kept": (ABSENT, ABSENT),
        "src/mode": (ABSENT, ABSENT),
        "changed": (ABSENT, ABSENT),
        "src/same": ("unknown unconfirmed", ABSENT),
        "link/changed": (UNSURE, UNSURE),
        "was/file": (UNSURE, UNSURE),
        "../new": (UNSURE, UNSURE),
        ".": (OUTSIDE, OUTSIDE),
    }
    for start in ("", f"{root}/"):
        found = {
            path: tuple(
                " ".join(says(world, **{how: start + path})) for how in ("written", "deleted")
            )
            for path in expected
        }
        assert found == expected
    assert says(world, written=f"{root}-other/new") == OUTSIDE.split()


@pytest.mark.parametrize("agent_side", [False, True])
def test_it_gives_the_row_and_says_whether_the_agent_could_reach_the_observer(
    world, root, agent_side
):
    watched(world, root, f"echo > {SECRET}", agent_side)
    backed, absent = check(world, written=SECRET), check(world, deleted=SECRET)
    with kit.desk(world) as desk:
        assert [type(desk.row(seq)) for seq in backed.rows] == [rows.FileChanges]
    assert f"in row {backed.rows[0]}" in absent.summary
    for found in (backed, absent):
        assert ("within the agent's reach" in found.summary) == agent_side
        assert [one.kind for one in found.observers] == ["workspace"]
        assert SECRET not in found.summary


def test_without_a_workspace_or_its_closing_snapshot_nothing_is_absent(world, root):
    assert says(world, written="new") == OUTSIDE.split()
    watcher, last = watched(world, root, "echo > new", ends=False)
    assert says(world, written="new") == ["unknown", "workspace_open"]
    with serving(world):
        watcher.send(last)
    assert says(world, written="new") == BACKED.split()
    world.operator.handle(m.Erase(world.run, None, True))
    assert says(world, written="new") == ["unknown", "no_salt"]
    world.open_run()
    assert says(world, written="new") == OUTSIDE.split()


@pytest.mark.parametrize(
    ("script", "gap"),
    [("touch a b c", "workspace_limit"), ("mkdir cache; touch a cache/b", "workspace_unsure")],
)
def test_changes_that_were_left_out_take_no_backing_away(world, root, monkeypatch, script, gap):
    monkeypatch.setattr(changes, "MAX_CHANGES", 2)
    watched(world, root, script)
    assert says(world, written="a") == BACKED.split()
    assert says(world, written="c") == ["unknown", gap]


def test_a_symlink_that_was_not_listed_may_be_on_the_way(world, root):
    for number in range(rows.MAX_LINKS):
        (root / f"{number}").symlink_to("src")
    (root / "src" / "deep").symlink_to("..")
    watched(world, root, "echo > src/deep/new")
    assert says(world, written="src/deep/new") == UNSURE.split()


def test_a_step_up_from_a_symlink_is_not_taken_by_its_spelling(world, root):
    (root / "src" / "sub").mkdir()
    (root / "deep").symlink_to("src/sub")
    watched(world, root, "echo > new; echo > deep/../other")
    for path in "deep/../new", "deep/../other":
        assert says(world, written=path) == UNSURE.split()
    assert says(world, written="src/other") == BACKED.split()


def test_a_change_while_another_run_was_open_is_not_backed(world, root):
    watcher, last = watched(world, root, "echo > new; rm src/gone", ends=False)
    last[-1].shared = True
    with serving(world):
        watcher.send(last)
    for fact in {"written": "new"}, {"deleted": "src/gone"}:
        assert says(world, **fact) == ["unknown", "unconfirmed"]
    assert says(world, deleted="new") == says(world, written="src/kept") == [ABSENT]


def test_a_change_at_the_runs_edge_is_not_backed(world, root):
    watcher, last = watched(world, root, "echo > new", ends=False)
    last[0].changes[0].blurred = True
    with serving(world):
        watcher.send(last)
    assert says(world, written="new") == ["unknown", "unconfirmed"]
