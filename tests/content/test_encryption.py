"""The content key, and what binds each value to its place."""

import shutil
import zlib

import pytest
import zstandard

from content import kit
from replies import message, tool_use
from seamwitness import ledgers
from seamwitness.audit.view import LogView
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.ledgers.received import store
from seamwitness.log.content import Content
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer
from world import World


def test_the_search_for_planted_strings_sees_through_compression(tmp_path):
    secret = b"planted-in-the-clear"
    for name, pack in {"zlib": zlib.compress, "zstd": zstandard.compress}.items():
        (tmp_path / name).write_bytes(b"before" + pack(secret[5:] * 40 + secret * 40) + b"after")
    assert kit.found_in(tmp_path, secret) == ["zlib", "zstd"]


@pytest.mark.parametrize(
    ("key", "said"),
    [(None, "is missing"), (b"x" * 40, "is not the key of"), (b"x", "32 char"), (b"\xff", "UTF-8")],
)
def test_a_missing_or_wrong_key_is_an_error_and_no_verdict(tmp_path, key, said):
    world = World(tmp_path)
    world.call(message("msg_1", tool_use(command="ls")))
    store.export(world.inbox(), {"l": b"{}\n"}, "0")
    world.stop()
    folder, right = world.folder, world.folder.content_key.read_bytes()
    folder.content_key.write_bytes(key) if key else folder.content_key.unlink()
    with LogView(folder).current() as view:
        assert len(view.traffic) == 1
        for needs_it in (
            lambda: view.salts("default"),
            lambda: view.content.text(view.traffic[0].id),
            lambda: ledgers.collect_received(view.content, "default"),
            lambda: Writer(folder),
        ):
            with pytest.raises(SeamwitnessError, match=said) as caught:
                needs_it()
            assert not isinstance(caught.value, TamperedError)
            assert str(folder.content_key) in str(caught.value)
    assert folder.content_key.exists() is bool(key)

    (moved := tmp_path / "moved").write_bytes(b"\xef\xbb\xbf" + right.strip() + b"\r\n\r\n")
    assert Content.for_reading(DataFolder(folder.root, moved)).salt(world.run)


def test_a_key_from_elsewhere_is_never_made_or_copied(tmp_path):
    folder = DataFolder(tmp_path / "data", tmp_path / "key")
    folder.content_key.write_text(key := "k" * 32)
    Writer(folder).close()
    assert kit.found_in(folder.root, key.encode()) == []
    assert not (folder.root / "content-key").exists()
    shutil.rmtree(folder.root)
    folder.content_key.unlink()
    with pytest.raises(SeamwitnessError, match="is missing"):
        Writer(folder)


def test_a_value_opens_only_in_its_own_place(world):
    first, second = (world.call(message(), path=f"/v1/messages?{n}") for n in range(2))
    earlier, later = world.run, world.next_run()
    world.writer.commit()
    content = world.writer.content
    assert content.text(first).endswith("?0") and content.salt(earlier) != content.salt(later)
    swap = "UPDATE {0} SET {1} = (SELECT {1} FROM {0} WHERE {2} = ?) WHERE {2} = ?"
    content.db.execute(swap.format("texts", "sealed", "seq"), (second, first))
    content.db.execute(swap.format("salts", "salt", "owner"), (later, earlier))
    assert (content.text(first), content.salt(earlier)) == (None, None)
    assert content.text(second) and content.salt(later)


def test_equal_content_has_other_names_in_another_store_and_for_another_agent(world, tmp_path):
    def names(one):
        return {name for (name,) in one.writer.content.db.execute("SELECT name FROM pieces")}

    other = World(tmp_path / "other")
    for one in world, other:
        kit.Worker(one).keep(b"guessable")
    assert len(names(world) | names(other)) == 2
    world.run = world.operator.handle(m.OpenRun("another", "other token")).run
    kit.Worker(world).keep(b"guessable")
    assert len(names(world)) == 2
    other.stop()


def test_a_worker_gets_the_key_of_one_folder_and_only_with_its_agents_token(world):
    for name in "ab":
        world.operator.handle(m.AddAgent(name, f"{name}'s"))
    keys = [world.proxy.handle(m.Receive((name, f"{name}'s"))).key for name in "ab"]
    assert len({*keys, world.writer.content.key.secret}) == 3
    assert isinstance(world.proxy.handle(m.Receive(("a", "b's"))), m.Denied)
