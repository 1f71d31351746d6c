"""`kernel watch`, `kernel trace` and `kernel build`."""

import functools
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from seamwitness import addresses
from seamwitness.cli.common import (
    PATH,
    check_agent,
    json_option,
    print_cells,
    print_json,
    printable,
    reading_log,
    with_settings,
)
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.errors import NotFoundError
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.settings import Settings

if TYPE_CHECKING:
    from seamwitness.observers.kernel.observer import Plan

_BUFFER_MIB = 64
_EVENTS = ("fork", "start", "exit", "delete", "connect", "attempt", "lookup", "leave")


@dataclass
class Tracing:
    FLAGS = "--no-proxy, --direct, --library and --buffer-mib"

    alone: bool = False
    direct: tuple[str, ...] = ()
    library: tuple[Path, ...] = ()
    buffer_mib: int = _BUFFER_MIB

    @property
    def is_set(self) -> bool:
        return self != Tracing()

    def plan(self, **rest: Any) -> "Plan":
        from seamwitness.observers.kernel.observer import Plan

        if self.library and not self.alone:
            raise click.UsageError("--library needs --no-proxy: beside a proxy, no TLS is read")
        size = 1 << (self.buffer_mib - 1).bit_length() << 20  # A ring's is a power of two.
        return Plan(
            alone=self.alone, direct=self.direct, libraries=self.library, buffer_bytes=size, **rest
        )


def tracing_options(command: Callable[..., Any]) -> Callable[..., Any]:
    @click.option(
        "--no-proxy", "alone", is_flag=True, help="Read the agent's TLS in place of a proxy."
    )
    @click.option(
        "--direct",
        multiple=True,
        metavar="HOST",
        help="What it may reach unseen: HOST, HOST:PORT, :PORT or a network.",
    )
    @click.option(
        "--library", type=PATH, multiple=True, metavar="FILE", help="A further copy of OpenSSL."
    )
    @click.option(
        "--buffer-mib",
        type=click.IntRange(1, 1024),
        default=_BUFFER_MIB,
        metavar="N",
        help=f"Room for the kernel's events.  [default: {_BUFFER_MIB}]",
    )
    @functools.wraps(command)
    def call(**options: Any) -> Any:
        own = {name: options.pop(name) for name in Tracing.__dataclass_fields__}
        return command(tracing=Tracing(**own), **options)

    return call


@click.group()
def kernel() -> None:
    """Observe a cgroup's processes and connections."""


@kernel.command()
@click.argument("cgroup")
@click.option("--agent", default=DEFAULT_AGENT, show_default=True, help="Whose cgroup it is.")
@click.option("--create", is_flag=True, help="Make the cgroup if it is not there yet.")
@click.option(
    "--proxy",
    multiple=True,
    metavar="HOST:PORT",
    help="The proxy, as the agent reaches it.  [default: that of --data]",
)
@click.option("--apart", is_flag=True, help="Declare that the agent cannot reach this process.")
@tracing_options
@with_settings("data", "allow", "upstream_ca", "prices")
def watch(
    settings: Settings,
    cgroup: str,
    agent: str,
    create: bool,
    proxy: tuple[str, ...],
    apart: bool,
    tracing: Tracing,
) -> None:
    """Keep observing a cgroup, for each of an agent's runs. It needs root.

    CGROUP is its folder, or its name as in /proc/PID/cgroup.

    \b
    Example:
      seamwitness kernel watch /coder.slice --create --agent coder --apart
    """
    from seamwitness.observers.kernel import cgroups, observer

    check_agent(agent)
    if not proxy and (served := addresses.as_served(settings).proxy_address):
        proxy = (served,)
    if not (proxy or tracing.alone):
        raise click.UsageError("give the proxy's address with --proxy, or else --no-proxy")
    proxies = [urlsplit(one).netloc.rpartition("@")[2] if "://" in one else one for one in proxy]
    found = cgroups.find(cgroup, create)
    plan = tracing.plan(cgroup=found, agent=agent, agent_side=not apart, proxies=proxies)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    while not stop.is_set():  # A service's cgroup is made anew at each start.
        with observer.observing(settings, plan) as watcher:
            watcher.join()
            click.echo(printable(f"Watching {found} for the runs of {agent}."), err=True)
            watcher.run(stop)


@kernel.command()
@click.argument("run", required=False)
@click.option("--event", type=click.Choice(_EVENTS), multiple=True, help="Only these.")
@click.option("--pid", type=int, help="Only this process and its descendants.")
@click.option("--match", "text", default="", help="Only the events with this text.")
@json_option
@with_sidecar("data")
def trace(
    settings: Settings,
    run: str | None,
    event: tuple[str, ...],
    pid: int | None,
    text: str,
    as_json: bool,
) -> None:
    """List what the kernel saw in a run; without RUN, in the newest that was observed.

    With --json, each line is one object.

    \b
    Example:
      seamwitness kernel trace run_0123456789abcdef --event delete --match /etc/
    """
    from seamwitness.observers.kernel import queries

    with reading_log(settings) as view:
        runs = [view.run(run)] if run else view.runs.values()
        if not (observed := [one for one in runs if one.cgroups]):
            raise NotFoundError(f"the kernel did not observe {run or 'any run'}")
    for line in queries.of_family(queries.lines(observed[-1], view.content), pid):
        detail = queries.detail(line)
        if (not event or line.event in event) and text in detail:
            if as_json:
                print_json(line, compact=True)
            else:
                print_cells(f"{line.time:%F %T.%f}"[:-3], line.pid, line.event, detail)
    for gap in queries.gaps(observed[-1]):
        click.echo(printable(gap), err=True)


@kernel.command()
def build() -> None:
    """Compile the probes, which otherwise happens at first use. It needs clang.

    \b
    Example:
      seamwitness kernel build
    """
    from seamwitness.observers.kernel import building

    click.echo(building.built())
