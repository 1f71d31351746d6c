"""What FastAPI's OpenAPI document lacks or gets wrong about every route."""

from typing import Any

from starlette.routing import compile_path

from seamwitness.api import access, shapes
from seamwitness.api.common import SHAPES, Shapes, gives


def complete(spec: dict[str, Any], role_needed: access.Roles, *more: Shapes) -> None:
    schemas = spec["components"]["schemas"]
    for some in SHAPES, *more:
        schemas |= some.schemas
    # Every error is a problem, also one that FastAPI finds.
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for operations in spec["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = gives(shapes.Problem)["default"]
    access.describe(spec, role_needed)


def methods_of(spec: dict[str, Any], path: str) -> str:
    """For `Allow`. Starlette names only those of the first route that fits."""
    fitting = (
        found for route, found in spec["paths"].items() if compile_path(route)[0].match(path)
    )
    return ", ".join(sorted({method.upper() for found in fitting for method in found}))
