"""Applies a WAL in memory. SQLite would only do it to files, which would put content on a disk."""

from struct import Struct, iter_unpack

_HEADER, _FRAME = Struct(">8I"), Struct(">6I")
_ORDERS = {0x377F0682: "<II", 0x377F0683: ">II"}
"""By the magic number, how the checksum reads its words."""


def merged(data: bytes, wal: bytes, page_size: int) -> bytearray:
    """The database as of its last whole commit, marked as having no WAL."""
    database, pages = bytearray(data), dict[int, memoryview]()
    view, most = memoryview(wal), (len(data) + len(wal)) // page_size
    magic, _, stated_size, _, *salts, first, second = _HEADER.unpack(wal[:32].ljust(32))
    order, sums = _ORDERS.get(magic), (first, second)
    if order and stated_size == page_size and _checksum(view[:24], order, (0, 0)) == sums:
        step = _FRAME.size + page_size
        for at in range(_HEADER.size, len(wal) - step + 1, step):
            number, count, *own_salts, first, second = _FRAME.unpack_from(wal, at)
            page = view[at + _FRAME.size : at + step]
            sums = _checksum(page, order, _checksum(view[at : at + 8], order, sums))
            if not number or own_salts != salts or sums != (first, second):
                break
            pages[number] = page
            if count:
                _commit(database, pages, min(count, most), page_size)
    database[18:20] = b"\1\1"
    return database


def _commit(database: bytearray, pages: dict[int, memoryview], count: int, size: int) -> None:
    # It never shrinks, since its first page says how long it is.
    database += bytes(max(count * size - len(database), 0))
    for number, page in pages.items():
        if number <= count:
            database[(number - 1) * size : number * size] = page
    pages.clear()


def _checksum(data: memoryview, order: str, sums: tuple[int, int]) -> tuple[int, int]:
    first, second = sums
    for one, other in iter_unpack(order, data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second
