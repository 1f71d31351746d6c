"""Checks a bundle's other members against its rows, once those are verified."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec

from seamwitness.evidence import bundle, summary_text
from seamwitness.evidence.archive import MAX_INPUTS_BYTES, Archive
from seamwitness.evidence.bundle import Flaw, Recorded, decode_head
from seamwitness.evidence.derivation import NO_LEDGER, Derivation, derive
from seamwitness.evidence.summary import Summary


class Members:
    def __init__(self, archive: Archive, summary: Summary) -> None:
        self.newest: dict[str, Any] | None = None
        """For a run, the report that gives its verdict."""
        self._archive, self._summary = archive, summary
        self._has_inputs = bundle.INPUTS in archive.sizes
        self._reports: list[Recorded] = []
        self._sizes: dict[str, int] = {}
        """Of the ledgers' files, by digest, as the reports give them."""
        self._salted: set[str] = set()

    def problems(self) -> Iterator[str]:
        """Must be read to its end, and be empty, before anything is derived."""
        archive, summary = self._archive, self._summary
        known = {bundle.HEADER, bundle.LOG, bundle.SUMMARY, bundle.INPUTS}
        yield from self._compare(bundle.SUMMARY, summary_text.render(summary).encode())
        for recorded in self._recorded():
            known.add(name := bundle.report_name(id := recorded.report["id"]))
            yield from self._compare(name, recorded.member())
            if summary.scope.run and id == summary.runs[0].report:
                self.newest = recorded.report
            if self._has_inputs:
                self._reports.append(recorded)
                self._sizes |= {file["sha256"]: file["size"] for file in recorded.files}
        for digest, size in self._sizes.items():
            known.add(name := bundle.ledger_name(digest))
            found = archive.sizes.get(name)
            if found is not None and (found != size or archive.sha256(name, size) != digest):
                yield f"{name} is not the ledger that was judged"
        yield from (f"{name} is no part of it" for name in sorted(archive.sizes.keys() - known))

    def derivations(self) -> Iterator[Derivation]:
        if not self._has_inputs:
            return (Derivation(r.id, "not_derived", NO_LEDGER) for r in self._summary.reports)
        inputs = self._archive.value(bundle.INPUTS, bundle.Inputs, MAX_INPUTS_BYTES)
        salts = {sha256(salt).hexdigest(): salt for salt in inputs.salts}
        named = {*inputs.within, *inputs.within.values()}
        if salts.keys() - self._salted or named - self._sizes.keys():
            raise Flaw(f"{bundle.INPUTS} has a salt or a ledger that no row names")
        bodies = self._archive.bodies()
        return derive(self._reports, bodies, salts, lambda one: self._files(one, inputs))

    def _recorded(self) -> Iterator[Recorded]:
        waiting = {report.id: report.parts for report in self._summary.reports}
        bodies = self._archive.bodies()
        while waiting:
            head = decode_head(body := next(bodies))
            if head.seq in waiting:
                yield Recorded([body, *islice(bodies, waiting.pop(head.seq))])
            elif self._has_inputs and head.kind in bundle.SALTED_KINDS:
                self._salted.add(msgspec.json.decode(body, type=bundle.Salted).salt_sha256)

    def _compare(self, name: str, due: bytes) -> Iterator[str]:
        if name not in self._archive.sizes:
            yield f"{name} is missing"
        elif not self._archive.holds(name, due):
            yield f"{name} is not what the signed rows say"

    def _files(self, recorded: Recorded, inputs: bundle.Inputs) -> list[bytes] | None:
        files = []
        for digest in (file["sha256"] for file in recorded.files):
            name = bundle.ledger_name(inputs.within.get(digest, digest))
            if name not in self._archive.sizes:
                return None
            files.append(self._archive.start(name, self._sizes[digest]))
            if sha256(files[-1]).hexdigest() != digest:
                raise Flaw(f"{bundle.INPUTS} leads to another ledger than {digest}")
        return files
