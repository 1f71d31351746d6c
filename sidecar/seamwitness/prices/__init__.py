"""What a model call cost."""

from pathlib import Path
from typing import Self

from seamwitness.log import rows


class Prices:
    @classmethod
    def load(cls, path: Path | None) -> Self:
        return cls()

    def cost(self, call: rows.Call, host: str) -> rows.Cost | None:
        return call.cost
