"""Whether two releases fit each other follows from their messages and rows."""

import json
from typing import Literal

import msgspec
import pytest

from seamwitness.log import rows
from seamwitness.sink import greeting
from seamwitness.sink import messages as m


def release(inner=(("size", int, 0),), outer=(), name="Body", tag="row", **options):
    """A message that holds a row that holds a part."""
    part = msgspec.defstruct(name, inner, omit_defaults=True)
    row = msgspec.defstruct("Row", [("parts", dict[str, list[part | None]])], tag=tag)
    fields = outer or [("first", int), ("second", int)]
    message = msgspec.defstruct("Open", [("row", row), *fields], **{"array_like": True} | options)
    return greeting.fingerprint([message | None])


def test_every_change_to_what_is_written_changes_the_protocol_and_nothing_else_does():
    changed = [
        release(),
        release(inner=[("size", int, 0), ("encoded", bool, False)]),
        release(inner=[("length", int, 0)]),
        release(inner=[("size", float, 0)]),
        release(inner=[("size", int | None, 0)]),
        release(inner=[("size", int, 1)]),
        release(inner=[("size", int)]),
        release(inner=[("size", Literal[0, 1], 0)]),
        release(inner=[("size", Literal[0, 1, 2], 0)]),
        release(outer=[("second", int), ("first", int)]),
        release(tag="other"),
        release(array_like=False),
    ]
    assert len(set(changed)) == len(changed)
    assert release(name="Renamed") == release()
    assert greeting.fingerprint([m.Done | m.Cut]) == greeting.fingerprint([m.Cut | m.Done])


def test_the_protocol_covers_every_message_and_row():
    def below(kind):
        return {leaf for sub in kind.__subclasses__() for leaf in below(sub) or {sub}}

    unions = (m.FromProxy, m.FromApi, m.FromKernel, m.FromSink, rows.AnyRow)
    covered = {kind for union in unions for kind in union.__value__.__args__}
    ours = {k for k in below(m.Message) | below(rows.Row) if k.__module__.startswith("seamwitness")}
    assert {kind.__name__ for kind in ours} <= {kind.__name__ for kind in covered}


def test_a_greeting_keeps_its_form_for_good():
    ours = greeting.Greeting("proxy", "1.0", "abc")
    assert greeting.frame(ours) == b'\0\0\0\x31{"role":"proxy","version":"1.0","protocol":"abc"}'
    later = {"role": "sink", "version": "9.1", "protocol": "abc", "more": [{}]}
    greeting.check(ours, json.dumps(later).encode())
    with pytest.raises(greeting.MisfitError, match=r"proxy \(version 1.0.*sink \(version 9.1\\r"):
        greeting.check(ours, json.dumps(later | {"protocol": "x", "version": "9.1\r"}).encode())
    with pytest.raises(greeting.MisfitError, match=r"sink \(version unknown"):
        greeting.check(ours, m.frame(1, m.Done())[4:])
