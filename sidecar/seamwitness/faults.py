"""Describes an unexpected exception without its message, which may quote an agent's bytes."""

import traceback
from pathlib import Path


def where(error: BaseException | None) -> str:
    frames = traceback.extract_tb(error.__traceback__)[-3:] if error else []
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[::-1])
    return f"{type(error).__name__} at {places}"
