"""The diff job follows the log, and does not read it again."""

from harness import jsonl
from replies import message
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView
from seamwitness.log.store import Store
from seamwitness.sink import client


def test_a_change_costs_only_its_own_rows(world, tmp_path, monkeypatch):
    def ask(_, request):
        answer = world.operator.handle(request)
        world.writer.checkpoint()
        return answer

    def counted(*span):
        found = list(stored(*span))
        read.extend(seq for seq, _, _ in found)
        return found

    read, stored = [], Store.rows
    monkeypatch.setattr(client, "ask", ask)
    monkeypatch.setattr(Store, "rows", counted)
    (tmp_path / "ledgers/default").mkdir(parents=True)
    view = LogView(world.folder)
    job = DiffJob(world.settings, tmp_path / "ledgers", lambda: view)
    for n in range(6):
        for call in range(5):
            world.call(message(f"msg_{n}_{call}"))
        lines = ({"response_id": f"msg_{n}_{call}"} for call in range(5))
        (tmp_path / f"ledgers/default/{n}.jsonl").write_bytes(jsonl(*lines))
        world.next_run()
        job.judge_now("default")
        with view.current():
            # Only two rows of each report are read again, to tell whether a result is new.
            assert len(read) <= view.store.count() + 2 * n
            assert [head.report.verdict for head in view.reports] == ["consistent"] * (n + 1)
    assert set(read) == set(range(view.store.count()))
