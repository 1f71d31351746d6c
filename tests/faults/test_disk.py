"""The reading of traces, on which the power cuts and the order of syncs are judged."""

from faults import disk, tracing

WAL = "7</data/log.db-wal>"
SYNC = f"fdatasync({WAL}) = 0 <0.5>"
FAILED_SYNC = f"fdatasync({WAL}) = -1 EIO (Input/output error) (INJECTED) <0.1>"


def write(start, size, data=""):
    return f'pwrite64({WAL}, "{data}"..., {size}, {start}) = {size} <0.1>'


def calls(*lines):
    return list(tracing.read("\n".join(f"9  {n}.0 {line}" for n, line in enumerate(lines))))


def in_doubt(*lines):
    return disk.in_doubt(calls(*lines), "/data").get("log.db-wal")


def test_bytes_are_in_doubt_until_a_sync_returns():
    assert in_doubt(write(0, 10), SYNC) is None
    assert in_doubt(write(0, 10), SYNC, write(10, 5)) == [range(10, 15)]
    assert in_doubt(write(0, 10), f"fdatasync({WAL}) = ?") == [range(10)]
    assert in_doubt(write(0, 10), f"ftruncate({WAL}, 4) = 0 <0.1>") == [range(4)]


def test_after_a_failed_sync_only_writing_them_again_helps():
    assert in_doubt(write(0, 10), FAILED_SYNC, write(10, 5), SYNC) == [range(10)]
    assert in_doubt(write(0, 10), FAILED_SYNC, write(2, 5), SYNC) == [range(2), range(7, 10)]
    assert in_doubt(write(0, 10), FAILED_SYNC, write(0, 15), SYNC) is None


def test_a_row_is_durable_from_the_return_of_the_first_sync_after_it():
    first, second, third = (rf"{{\"seq\":{seq},}}" for seq in (1, 2, 3))
    trace = calls(
        write(0, 9, first),
        SYNC,
        write(9, 9, first + second),
        f"fdatasync({WAL} <unfinished ...>",
        "<... fdatasync resumed>) = 0 (DELAYED) <2.0>",
        write(18, 9, third),
        "fdatasync(8</data/content.db-wal>) = 0 <0.1>",
    )
    assert disk.durable_since(trace, "/data") == {1: 1.5, 2: 5.0}
