"""The stage on this machine: everything on loopback, in one folder."""

import json
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from seamwitness.demo import processes, stand_ins
from seamwitness.demo.stage import Stage, variables, wait_for
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder


@contextmanager
def stage(keep: Path | None = None) -> Iterator[Stage]:
    with ExitStack() as stack:
        enter = stack.enter_context
        check_interrupt = enter(processes.deferred_interrupts())
        folder = _empty(keep or Path(enter(tempfile.TemporaryDirectory(prefix="seamwitness-"))))
        data, ledgers = DataFolder(folder / "data"), folder / "ledgers"
        ledgers.mkdir()
        provider_at, mcp_at = (enter(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        provider, mcp = ("{}:{}".format(*sock.getsockname()) for sock in (provider_at, mcp_at))

        serve = [
            *("seamwitness", "serve", "--proxy-port=0", "--api-port=0", "--workers=1"),
            *("--data=data", "--certs=certs", "--ledgers=ledgers", f"--allow={mcp}"),
            "--spot-percent=100",
            f"--upstream-ca={stand_ins.make_certificates(folder / 'stand-ins')}",
            *(f"--connect-to={host}:443:{provider}" for host in stand_ins.PROVIDER_HOSTS),
            # Whatever an SDK may try, nothing leaves this machine.
            *(f"--allow-public={host}:443" for host in stand_ins.PROVIDER_HOSTS),
        ]
        # The stand-ins outlive the sidecar, whose open connections they would wait for.
        stand_ins_stack = enter(ExitStack())
        sidecar = enter(processes.running("sidecar", serve, folder))
        stand_ins_stack.enter_context(stand_ins.serving(folder / "stand-ins", provider_at, mcp_at))

        def check() -> None:
            check_interrupt()
            if sidecar.has_finished():
                raise SeamwitnessError("the demo's sidecar was stopped")

        def start_agent(name: str, proxy_url: str) -> Callable[[], bool]:
            (ledgers / name).mkdir()
            ca = folder / "certs" / "ca.pem"
            told = variables(name, proxy_url, ca, f"http://{mcp}/mcp", ledgers / name)
            agent = processes.running(f"{name}-agent", ["seamwitness.demo.agent"], folder, told)
            return enter(agent).has_finished

        wait_for("the sidecar", data.addresses.exists, check)
        yield Stage(json.loads(data.addresses.read_text())["api"], data, folder, start_agent, check)


def _empty(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise SeamwitnessError(f"{folder} is not empty; give --keep a new folder")
    return folder.absolute()
