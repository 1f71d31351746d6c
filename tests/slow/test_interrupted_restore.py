import gc
import os
import shutil
from itertools import count

import pytest

from backups.test_restore import old, restore, rows_of  # noqa: F401
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer


def test_a_restore_that_was_interrupted_at_any_step_can_be_run_again(old, tmp_path, monkeypatch):  # noqa: F811
    """Meanwhile no sink starts afresh, which would let anyone pass without a token."""
    old.operator.handle(m.AddAgent("coder", "token"))
    old.stop()
    whole = rows_of(old.folder.root)

    def failing(real, left):
        def call(*arguments, **options):
            if not next(left):
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    for steps in count():
        home, left = tmp_path / str(steps), count(steps, -1)
        folder = DataFolder(shutil.copytree(old.folder.root, home / "data"))
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                patch.setattr(os, name, failing(getattr(os, name), left))
            try:
                restore(folder.root, home)
                break
            except KeyboardInterrupt:
                pass
        gc.collect()
        if not folder.log.exists():
            with pytest.raises(SeamwitnessError, match="is missing"):
                Writer(folder)
            gc.collect()
            restore(folder.earlier / "1", home)
            assert rows_of(folder.earlier / "1") == whole
        assert Writer(folder).state.named == {"coder"}
    assert steps > 10
