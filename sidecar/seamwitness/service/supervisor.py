"""Starts the sidecar's processes, restarts any that dies, and stops them in order.

It binds the ports itself and hands them down. So a taken port is found before anything is
written, nobody else can join the proxy's port, and clients queue while a worker restarts.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import suppress

from seamwitness import addresses
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import authority
from seamwitness.service import READY, asking, logs
from seamwitness.settings import SECRETS, Settings, flag

logger = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    logs.configure("serve", settings.log_format)
    if settings.ledgers and settings.role in ("all", "api") and not settings.ledgers.is_dir():
        raise SeamwitnessError(f"--ledgers {settings.ledgers} is not a folder; create it first")
    # A warning only, since one settings file may serve all three roles.
    if ignored := ", ".join(map(flag, settings.meant_for_another_role())):
        logger.warning("%s: no effect on the %s; another role needs it", ignored, settings.role)
    policy = settings.witnesses() if settings.role in ("all", "api") else None
    member = None
    if settings.hub and settings.role in ("all", "api"):
        from seamwitness.fleet.member import Member

        member = Member(settings)
    elif settings.hub_token and settings.role in ("all", "api"):
        logger.warning("--hub-token: no effect without --hub")
    listeners = {
        role: _listen(role, getattr(settings, f"{role}_host"), getattr(settings, f"{role}_port"))
        for role in ("proxy", "api")
        if settings.role in ("all", role)
    }
    ports = {f"{role}_port": sock.getsockname()[1] for role, sock in listeners.items()}
    asyncio.run(_supervise(settings.model_copy(update=ports), listeners))
    if member and settings.role == "all":
        member.finish()
    if policy and settings.role == "all":
        from seamwitness.evidence.witnessing import once

        asyncio.run(once.at_shutdown(settings.folder, policy))


def _listen(role: str, host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise SeamwitnessError(
            f"cannot listen on {authority(host, port)}: {cause};"
            f" change --{role}-port or --{role}-host"
        ) from None


async def _supervise(settings: Settings, listeners: dict[str, socket.socket]) -> None:
    sinks = [_Child("sink", settings)] if settings.role in ("all", "sink") else []
    others = [
        _Child(role, settings, sock)
        for role, sock in listeners.items()
        for _ in range(settings.workers if role == "proxy" else 1)
    ]
    asking.start(settings)
    work = asyncio.create_task(_start_and_keep(settings, sinks, others))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await work
    finally:
        for sock in listeners.values():
            sock.close()
        # The sink goes last, to record what the others finish.
        patience = settings.drain_seconds + 2 * settings.commit_seconds
        for group in (others, sinks):
            await asyncio.gather(*(child.stop(patience) for child in group))


async def _start_and_keep(
    settings: Settings, sinks: "list[_Child]", others: "list[_Child]"
) -> None:
    for group in (sinks, others):
        for failure in await asyncio.gather(*(child.start() for child in group)):
            if failure:
                raise SeamwitnessError(failure)
    _announce(settings)
    await asyncio.gather(*(child.keep_alive() for child in (*sinks, *others)))


def _announce(settings: Settings) -> None:
    if settings.role == "all":
        addresses.publish(settings)
    if settings.role in ("all", "proxy"):
        ca = settings.certs / "ca.pem"
        logger.info("proxy at %s; agents trust %s", addresses.proxy_url(settings), ca)
    if settings.role in ("all", "api"):
        is_made = settings.built_in_token and not settings.api_token
        token = f"; its token is in {settings.folder.api_token}" if is_made else ""
        logger.info("API at %s%s", addresses.api_url(settings), token)
        logger.info("pages at %s", addresses.pages_url(addresses.api_url(settings)))
    if settings.role in ("all", "sink"):
        logger.info("log in %s; its key is %s", settings.folder.log, settings.certs / "log.vkey")
    logger.info("ready")


class _Child:
    def __init__(self, role: str, settings: Settings, sock: socket.socket | None = None) -> None:
        self._role = role
        self._settings = settings
        self._descriptors = [sock.fileno()] if sock else []
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> str | None:
        """Wait until it is ready, or say why it is not."""
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "seamwitness.service.child"),
            *(self._role, *map(str, self._descriptors)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            pass_fds=self._descriptors,
            env={k: v for k, v in os.environ.items() if not k.startswith("SEAMWITNESS_")},
            start_new_session=True,  # Ctrl-C must not stop the sink before the workers.
        )
        assert process.stdin and process.stdout
        unneeded = {name for name, role in SECRETS.items() if role != self._role}
        process.stdin.write(self._settings.model_dump_json(exclude=unneeded).encode() + b"\n")
        line = (await process.stdout.readline()).decode().strip()
        return None if line == READY else await self._ended(line)

    async def keep_alive(self) -> None:
        while True:
            failure: str | None = await self._ended()
            pause, said = 0.05, None
            while failure:
                if failure != said:
                    logger.error("restarting the %s: %s", self._role, said := failure)
                await asyncio.sleep(pause)
                pause = min(2 * pause, 2)
                try:
                    failure = await self.start()
                except OSError as error:
                    failure = str(error)

    async def stop(self, patience: float) -> None:
        if not self._process:
            return
        with suppress(ProcessLookupError):
            self._process.terminate()
            try:
                await asyncio.wait_for(self._process.wait(), patience)
            except TimeoutError:
                self._process.kill()
        await self._process.wait()

    async def _ended(self, said: str = "") -> str:
        assert self._process and self._process.stdin and self._process.stdout
        said += (await self._process.stdout.read()).decode().strip()
        status = await self._process.wait()
        self._process.stdin.close()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return said or f"the {self._role} {how}"
