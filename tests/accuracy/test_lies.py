"""A slice of `make accuracy`."""

from pathlib import Path

import pytest

from accuracy import cases, sessions, table
from accuracy.forgery import Named
from accuracy.reasons import REASONS
from recordings import needs_recordings
from seamwitness.log.report import Finding


def test_each_kind_of_lie_is_caught_in_native_ledgers():
    found = [case for n in range(4) for case in cases.run(sessions.native(0, n), 0, share=0.4)]
    assert table.faults(found) == []
    assert {case.kind for case in found if case.outcome == "caught"} == {*cases.LIES}


@needs_recordings
def test_a_lie_in_a_real_ledger_is_caught_or_has_a_reason():
    found = [case for s in sessions.recorded() for case in cases.run(s, 0, share=0.04)]
    assert table.faults(found) == []
    assert sum(case.outcome == "caught" for case in found) >= 40


@pytest.mark.parametrize(
    ("changed", "counts"),
    [
        ({"rows": [7]}, True),
        ({"claims": ["a.jsonl:3"]}, True),
        ({"rows": [8], "claims": ["a.jsonl:30", "b.jsonl:3"]}, False),
        ({"rows": [7], "kind": "unreported"}, False),
        ({"rows": [7], "subject": "tool"}, False),
        ({"rows": [7], "field": "text"}, False),
    ],
)
def test_a_finding_counts_only_if_it_names_the_lie(changed, counts):
    usual = {"kind": "contradicted", "subject": "llm", "field": "model", "summary": ""}
    named = Named("contradicted", "llm", {7}, fields="model")
    assert cases.names(Finding(**usual | changed), named, {("a.jsonl", 3)}) == counts


def test_the_docs_give_each_reason():
    page = (Path(__file__).parents[2] / "docs" / "accuracy.md").read_text()
    assert [name for name, why in REASONS.items() if f"| `{name}` | {why} |" not in page] == []
