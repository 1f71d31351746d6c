"""Finds the sidecar for the guards' commands, which people type in a hurry beside a `run`."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from seamwitness.cli.common import printable, with_settings
from seamwitness.settings import Settings


def with_sidecar(
    *names: str, only_running: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `with_settings`, but without --data it may take the folder of `run`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def call(settings: Settings, **options: Any) -> Any:
            return command(settings=_at_hand(settings, only_running), **options)

        return with_settings(*names)(call)

    return decorate


def _at_hand(settings: Settings, only_running: bool) -> Settings:
    from seamwitness.running.defaults import data_folder

    of_run = settings.model_copy(update={"data": data_folder()})
    if "data" in settings.model_fields_set or _rank(of_run) <= max(_rank(settings), only_running):
        return settings
    click.echo(printable(f"Using {of_run.data}, the folder of `seamwitness run`."), err=True)
    return of_run


def _rank(settings: Settings) -> int:
    from seamwitness.sink.messages import unix_socket

    with suppress(OSError):
        unix_socket(settings.folder.socket("api")).close()
        return 2
    return int(settings.folder.log.exists())
