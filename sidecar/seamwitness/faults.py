"""Describes an unexpected exception without its message, which may quote an agent's bytes."""

from pathlib import Path


def where(error: BaseException | None) -> str:
    import traceback  # Every command imports this module, and few of them crash.

    frames = traceback.extract_tb(error.__traceback__)[-3:] if error else []
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[::-1])
    return f"{type(error).__name__} at {places}"
