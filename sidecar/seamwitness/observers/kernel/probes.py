"""One cgroup's probes, loaded and attached."""

import ctypes
import errno
import os
import select
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.kernel import building, events, libbpf
from seamwitness.observers.kernel.cgroups import NEEDS_ROOT
from seamwitness.observers.kernel.libbpf import call

_ON_THE_CGROUP = (b"creating", b"closing", b"sending")
_ON_TRACEPOINTS = (b"forked", b"moved", b"started", b"exited", b"called")
_ON_OPENSSL = (
    (b"SSL_free", b"tls_free", None),
    (b"SSL_get_error", b"tls_enter", b"tls_failed"),
    (b"SSL_read", b"tls_enter", b"tls_read"),
    (b"SSL_read_ex", b"tls_enter_ex", b"tls_read"),
    (b"SSL_write", b"tls_enter", b"tls_wrote"),
    (b"SSL_write_ex", b"tls_enter_ex", b"tls_wrote"),
)
"""Each function with the programs for its entry and its return."""
_FIRST = struct.pack("I", 0)
_AT_ONCE = 1024


class Probes:
    def __init__(self, stack: ExitStack, cgroup: int, buffer_bytes: int) -> None:
        self._stack, self._taken = stack, list[bytes]()
        self._object = call("bpf_object__open_file", bytes(building.built()), None)
        stack.callback(libbpf.library().bpf_object__close, self._object)
        target = struct.pack("QQ", os.fstat(cgroup).st_ino, Path("/proc/self/ns/pid").stat().st_ino)
        call("bpf_map__set_initial_value", self._map(b".rodata"), target, len(target))
        call("bpf_map__set_max_entries", self._map(b"ring"), buffer_bytes)
        call("bpf_object__load", self._object)
        watched, ring, self._drops = (
            call("bpf_map__fd", self._map(name)) for name in (b"watched", b"ring", b"drops")
        )
        call("bpf_map_update_elem", watched, _FIRST, struct.pack("I", cgroup), 0)
        self._on_event = libbpf.OnEvent(self._take)
        self._ring = call("ring_buffer__new", ring, self._on_event, None, None)
        stack.callback(libbpf.library().ring_buffer__free, self._ring)
        self._waiting = select.poll()
        self._waiting.register(ring, select.POLLIN)
        for name in _ON_THE_CGROUP:
            self._keep(stack, call("bpf_program__attach_cgroup", self._program(name), cgroup))
        for name in _ON_TRACEPOINTS:
            self._keep(stack, call("bpf_program__attach", self._program(name)))

    def enrol(self, pid: int) -> None:
        """One that was in the cgroup before the probes."""
        members = call("bpf_map__fd", self._map(b"members"))
        call("bpf_map_update_elem", members, struct.pack("I", pid), b"\1", 0)

    def attach_to_openssl(self, path: Path, number: int) -> None:
        """Raises FileNotFoundError if it lacks one of the functions."""
        with ExitStack() as links:
            for function, on_entry, on_return in _ON_OPENSSL:
                for name in filter(None, (on_return, on_entry)):
                    size = ctypes.sizeof(libbpf.UprobeOptions)
                    options = libbpf.UprobeOptions(size, 0, number, name == on_return, function)
                    where = self._program(name), -1, bytes(path), 0, ctypes.byref(options)
                    self._keep(links, call("bpf_program__attach_uprobe_opts", *where))
            self._stack.push(links.pop_all())

    def wait(self, seconds: float) -> None:
        self._waiting.poll(seconds * 1000)

    def take(self) -> tuple[list[events.Event], bool]:
        """The oldest events, and whether those were all."""
        is_empty = libbpf.library().ring_buffer__consume(self._ring) >= 0
        taken, self._taken = self._taken, []
        return [*map(events.read, taken)], is_empty

    def dropped(self) -> int:
        count = ctypes.c_uint64()
        call("bpf_map_lookup_elem", self._drops, _FIRST, ctypes.byref(count))
        return count.value

    def _take(self, _: int, data: int, size: int) -> int:
        self._taken.append(ctypes.string_at(data, size))
        return -errno.EAGAIN if len(self._taken) >= _AT_ONCE else 0

    def _map(self, name: bytes) -> int:
        return call("bpf_object__find_map_by_name", self._object, name)

    def _program(self, name: bytes) -> int:
        return call("bpf_object__find_program_by_name", self._object, name)

    @staticmethod
    def _keep(stack: ExitStack, link: int) -> None:
        stack.callback(libbpf.library().bpf_link__destroy, link)


@contextmanager
def attached(cgroup: Path, buffer_bytes: int) -> Iterator[Probes]:
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY))
        try:
            probes = Probes(stack, descriptor, buffer_bytes)
        except OSError as error:
            raise refusal(error) from None
        yield probes


def refusal(error: OSError) -> SeamwitnessError:
    if error.errno == errno.EPERM:
        return SeamwitnessError(NEEDS_ROOT)
    return SeamwitnessError(
        f"the kernel refuses the probes ({error.strerror}); they need root, and Linux 6.1 or later"
        " with BTF, cgroup BPF and uprobes. LIBBPF_LOG_LEVEL=warn shows more"
    )
