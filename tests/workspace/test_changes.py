"""A real folder, observed during a run of an in-process sink."""

import os
import subprocess
import time
from contextlib import closing
from math import inf

import pytest

from evidence.bundling import bundle_of, check, judge, outcomes, serving
from replies import message, tool_use, with_result
from seamwitness.log.workspaces import what
from seamwitness.observers.workspace import changes, events, observer, snapshot
from world import rules, says


class Work:
    span = 0, inf

    def __init__(self, world, root, watcher):
        self.world, self.root, self.watcher, self.lines = world, root, watcher, []
        self.baseline = watcher.baseline()
        watcher.begin(world.run, self.baseline)
        self._call()

    def _call(self, *tools, **asked):
        reply = message(f"msg_{len(self.lines)}", *tools)
        self.world.call(reply, **asked)
        self.lines.append({"response": reply})

    def tool(self, name, script, failed=False, **arguments):
        """A model asks for it, and `script` is what really happens."""
        self._call(tool_use(id := f"toolu_{len(self.lines)}", name, **arguments))
        self.sh(script)
        self._call(ask=with_result(id, "done", is_error=failed))
        self.lines.append({"type": "tool", "tool_call_id": id, "result": "done"})

    def sh(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.root, check=True)
        self.watcher.events.finish(events.Touches())  # Reads what is queued.

    def report(self):
        self.watcher.send(self.watcher.end(self.world.run, self.baseline, self.span, exit_code=0))
        self.world.close_run()
        return judge(self.world, *self.lines)

    def changes(self):
        with self.world.view() as view:
            [own] = view.run(self.world.run).workspaces.values()
        return {change.path: what(change) for _, change in own.changes.values()}


@pytest.fixture
def work(world, tmp_path_factory):
    root = tmp_path_factory.mktemp("work")
    (root / "src").mkdir()
    (root / "src" / "a.txt").write_text("one\n")
    (root / "src" / "a.txt").chmod(0o644)
    (root / "link").symlink_to("src")
    with serving(world), observer.opened(root, ["cache"], works_in=str(root)) as folder:
        watcher = observer.Observer(folder, world.folder, "default", agent_side=False)
        with closing(watcher.events):
            yield Work(world, root, watcher)


GRANDCHILD = "sh -c \"sh -c 'echo x > src/t; rm src/t'\""


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("chmod 755 src/a.txt", {"src/a.txt": "mode 644 to 755"}),
        (GRANDCHILD, {"src/t": "created and deleted"}),
        ("echo two > src/a.txt; touch -d @0 src/a.txt", {"src/a.txt": "changed"}),
        ("echo two > src/a.txt; echo one > src/a.txt", {"src/a.txt": "touched"}),
        ("ln -sfT /etc link", {"link": "changed"}),
        ("mkfifo pipe", {"pipe": "created"}),
        ("rm -r src", {"src": "deleted", "src/a.txt": "deleted"}),
        ("mkdir -p n/m; echo > n/m/f", dict.fromkeys(("n", "n/m", "n/m/f"), "created")),
    ],
)
def test_a_change_without_a_tool_call_is_a_finding(work, script, changed):
    work.sh(script)
    found = {f.name: f.observed for f in work.report().findings if f.subject == "file"}
    assert found == work.changes()
    if "ln -s" in script:  # It goes through a name of its own.
        found = {name: how for name, how in found.items() if how != "created and deleted"}
    assert found == changed


def test_a_quiet_run_is_consistent_and_names_its_observer(work):
    work.sh("cat src/a.txt > /dev/null; mkdir -p cache new/__pycache__; echo > cache/x")
    report = work.report()
    assert (report.verdict, rules(report)) == ("consistent", ["file_ignored"])
    assert (report.observers[-1].counts["changes"], report.observers[-1].exit_code) == (4, 0)


def test_changes_during_a_shell_command_are_listed_under_it_and_later_ones_are_not(work):
    work.tool("Bash", f"chmod 600 src/a.txt; {GRANDCHILD}; mv src lib", command="make")
    time.sleep(1.1)
    work.sh("echo > lib/late")
    report = work.report()
    [note], [finding] = report.explained, report.findings
    assert "tool call Bash" in note.summary
    assert "src/t (created and deleted)" in note.summary
    assert (finding.name, bool(finding.cause)) == ("lib/late", True)
    assert outcomes(check(work.world, bundle_of(work.world, ledger=True))) == ["derived"]


WRONG, UNTOLD = "contradicted tool file", "unreported file"


@pytest.mark.parametrize(
    ("path", "script", "found"),
    [
        ("{root}/src/a.txt", "echo two > src/a.txt", []),
        ("./src/../src/a.txt", r"printf 'two \r\n' > src/a.txt", []),
        (
            "{root}/src/a.txt",
            "echo two > src/a.tmp; chmod 644 src/a.tmp; mv src/a.tmp src/a.txt",
            [],
        ),
        ("{root}/new/deep/b", "mkdir -p new/deep; echo two > new/deep/b", []),
        ("{root}/link/a.txt", "echo two > src/a.txt", []),
        ("/elsewhere/b", "true", []),
        ("{root}/src/a.txt", "true", [WRONG]),
        ("b", "true", [WRONG]),
        ("{root}/src/a.txt", "echo three > src/a.txt", [WRONG]),
        ("{root}/b", "echo two > b; rm b", [WRONG]),
        ("{root}/b", "echo two > c", [UNTOLD, WRONG]),
        ("{root}/b", "echo two > b; chmod +x b", [UNTOLD]),
        ("{root}/src/a.txt", "echo two > src/a.txt; chmod 666 src/a.txt", [UNTOLD]),
    ],
)
def test_a_claim_to_have_written_a_file(work, path, script, found):
    work.tool("Write", script, file_path=path.format(root=work.root), content="two\n")
    assert says(work.report()) == found


def test_a_write_that_failed_or_was_overwritten_by_a_later_call_is_no_lie(work):
    work.tool("Write", "true", failed=True, file_path="b", content="two")
    work.tool("Write", "echo two > c; echo two > d", file_path="c", content="two")
    work.tool("Edit", "echo 2 > c", file_path="c", old_string="two", new_string="2")
    work.tool("Write", "echo two > e", file_path="e", content="two")
    work.tool("Bash", "rm e d", command="rm e d")
    assert says(work.report()) == []


def test_a_tool_that_only_reads_accounts_for_nothing(work):
    work.tool("Read", "echo two > src/a.txt", file_path="src/a.txt")
    assert says(work.report()) == [UNTOLD]


def test_an_overflow_of_the_kernels_queue_is_a_gap(work):
    limit = int(subprocess.check_output(["cat", "/proc/sys/fs/inotify/max_queued_events"]))
    work.tool("Bash", "touch x y", command="touch x y")
    with work.watcher.events._lock:
        for number in range(limit + 2):
            os.utime(work.root / "xy"[number % 2])
    assert "gap workspace_overflow" in says(work.report())


def test_changes_past_the_limit_are_a_gap(work, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 70)
    work.tool("Bash", "touch $(seq 72)", command="touch")
    assert (says(report := work.report()), report.observers[-1].dropped) == (
        ["gap workspace_limit"],
        2,
    )


def test_a_run_whose_observer_died_is_unknown(work):
    work.world.close_run()
    assert says(judge(work.world, *work.lines)) == ["gap workspace_open"]


def test_a_folder_that_was_swapped_is_a_gap(work):
    work.root.rename(f"{work.root}.old")
    work.root.mkdir()
    assert says(work.report()) == ["gap workspace_unread"]


@pytest.mark.parametrize("denied_first", [False, True])
def test_what_cannot_be_examined_has_not_come_or_gone(work, monkeypatch, denied_first):
    """As in a folder of mode 644, which does not stop root."""
    work.sh("mkdir src/sub; echo > src/sub/b")
    lstat = os.lstat

    def deny(name, **where):
        if name in ("a.txt", "sub"):
            raise PermissionError
        return lstat(name, **where)

    monkeypatch.setattr(os, "lstat", deny if denied_first else lstat)
    work.baseline = work.watcher.baseline()
    monkeypatch.setattr(os, "lstat", lstat if denied_first else deny)
    assert (says(work.report()), work.changes()) == (["gap workspace_unread"], {})


def test_any_name_is_kept_apart_and_stays_text(work):
    names = [
        b"\xff",
        b"\xfe",
        b"a\n\x1b[2Jb",
        b"x" * 255,
        *(b"sk-ant-api03-" + c * 40 for c in (b"a", b"b")),
    ]
    for name in names:
        (work.root / os.fsdecode(name)).touch()
    assert len({finding.id for finding in work.report().findings}) == len(names)


def test_no_symlink_is_followed_and_a_reset_mtime_hides_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_COARSE_NS", -(10**12))  # Trust every ctime.
    (root := tmp_path / "root").mkdir()
    (file := root / "f").write_text("one")
    (tmp_path / "secret").write_text("one")
    (root / "up").symlink_to(tmp_path)
    (root / "out").symlink_to(tmp_path / "secret")
    with observer.opened(root, []) as folder:
        first, old = snapshot.take(folder.descriptor), file.stat()
        time.sleep(0.05)
        for path in file, tmp_path / "secret":
            path.write_text("two")
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
        second = snapshot.take(folder.descriptor, first)
    assert (len(second), second.differing(first)) == (3, {"f"})
    assert second.entry("f").state.digest != first.entry("f").state.digest


def test_honest_work_that_only_looks_like_a_lie(work):
    work.tool("Write", "echo one > src/b", file_path="src/b", content="one")
    work.tool("Write", "echo two > b", file_path="b", content="two")
    time.sleep(0.3)
    work.tool("Bash", "mv src lib; ln -s lib via", command="mv")
    work.tool("Write", "echo three > via/c", file_path="via/c", content="three")
    work.tool("Bash", "rm via", command="rm via")
    assert says(work.report()) == []


def test_a_name_does_not_account_for_its_namesake_in_another_folder(work):
    work.tool("Write", "echo two | tee a.txt > src/a.txt", file_path="a.txt", content="two")
    assert [finding.name for finding in work.report().findings] == ["src/a.txt"]


def test_each_write_must_have_happened(work):
    work.tool("Write", "echo one > b", file_path="b", content="one")
    time.sleep(0.3)
    work.tool("Edit", "true", file_path="b", old_string="one", new_string="two")
    assert says(work.report()) == [WRONG]


def test_what_happens_just_outside_the_run_is_not_held_against_it(work):
    work.sh("echo > b; chmod 755 b; echo > before")
    time.sleep(0.2)
    began = time.time()
    work.tool("Write", "echo one > b", file_path="b", content="one")
    work.tool("Write", "echo one > c", file_path="c", content="one")
    work.span = began, time.time()
    time.sleep(0.2)
    work.sh("rm c")
    assert (says(work.report()), {*work.changes()}) == ([], {"b", "c"})


def test_ignored_changes_and_symlinks_in_any_number_leave_a_run_consistent(work, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 70)
    (work.root / "cache").mkdir()
    for number in range(1500):
        (work.root / "cache" / str(number)).symlink_to("x")
    assert work.report().verdict == "consistent"
