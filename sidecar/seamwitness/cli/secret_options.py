"""For commands that take a secret and read no settings."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from seamwitness.secret_files import read_secret


def proxy_url_file(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --proxy-url-file to a command that has --proxy-url, which holds a token."""

    @click.option("--proxy-url-file", type=Path, metavar="FILE", help="A file that holds that URL.")
    @functools.wraps(command)
    def call(proxy_url: str | None, proxy_url_file: Path | None, **options: Any) -> Any:
        if proxy_url and proxy_url_file:
            raise click.UsageError("give either --proxy-url or --proxy-url-file, not both")
        try:
            url = read_secret(proxy_url_file) if proxy_url_file else proxy_url
        except ValueError as error:
            problem = f"bad file for --proxy-url-file ({proxy_url_file}): {error}"
            raise click.UsageError(problem) from None
        return command(proxy_url=url, **options)

    return call
