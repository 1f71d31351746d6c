"""The warning on disk space comes early, and seldom."""

import logging
import shutil

import pytest

from seamwitness.settings import Settings
from seamwitness.sink.disk import Disk

GIB = 2**30
HOUR = 3600


@pytest.fixture
def said(monkeypatch, caplog, tmp_path):
    """The minute and the text of each message, as the free part of 100 GiB follows `free`."""

    def watch(free, hours, **settings):
        now, lines = 0, []
        monkeypatch.setattr(
            shutil, "disk_usage", lambda _: (0, 100 * GIB - int(free(now)), int(free(now)))
        )
        disk = Disk(Settings(data=tmp_path, **settings))
        with caplog.at_level(logging.INFO, "seamwitness"):
            for now in range(0, hours * HOUR, 5):
                disk.tick(now)
                lines += [(now // 60, text) for text in caplog.messages]
                caplog.clear()
        return lines

    return watch


def test_one_large_file_and_slow_growth_are_no_cause(said):
    assert said(lambda t: 90 * GIB - 40 * GIB * (t > HOUR) - t * GIB / HOUR, 3) == []


def test_a_disk_that_is_half_empty_but_filling(said):
    slowly = said(lambda t: 60 * GIB - 5 * GIB * t / HOUR, 3)
    assert [minute for minute, _ in slowly] == [60, 120]
    assert "56,320 MiB left (55.0%), and is full in 11.0 hours" in slowly[0][1]
    assert said(lambda t: 60 * GIB - 5 * GIB * t / HOUR, 3, disk_warn_hours=0) == []
    quickly = said(lambda t: 60 * GIB - 50 * GIB * t / HOUR, 1)
    assert [minute for minute, _ in quickly] == [6, 39, 55]


def test_a_share_that_hovers_at_the_threshold_is_told_of_once_an_hour(said):
    lines = said(lambda t: (11 if t // 60 % 2 else 9) * GIB, 2)
    assert [minute for minute, _ in lines] == [0, 1, 60, 61]
    assert ["(9.0%); make room" in lines[0][1], "room again" in lines[1][1]] == [True, True]
