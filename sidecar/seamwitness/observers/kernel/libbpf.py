"""The functions of libbpf 1.x that the observer calls."""

import ctypes
import os
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from seamwitness.errors import SeamwitnessError

OnEvent = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)

_P = c_void_p
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "libbpf_set_print": (_P, _P),
    "bpf_object__open_file": (_P, c_char_p, _P),
    "bpf_object__load": (c_int, _P),
    "bpf_object__close": (None, _P),
    "bpf_object__find_map_by_name": (_P, _P, c_char_p),
    "bpf_object__find_program_by_name": (_P, _P, c_char_p),
    "bpf_map__fd": (c_int, _P),
    "bpf_map__set_max_entries": (c_int, _P, c_uint32),
    "bpf_map__set_initial_value": (c_int, _P, c_char_p, c_size_t),
    "bpf_map_update_elem": (c_int, c_int, c_char_p, c_char_p, c_uint64),
    "bpf_map_lookup_elem": (c_int, c_int, c_char_p, _P),
    "bpf_program__attach": (_P, _P),
    "bpf_program__attach_cgroup": (_P, _P, c_int),
    "bpf_program__attach_uprobe_opts": (_P, _P, c_int, c_char_p, c_size_t, _P),
    "bpf_link__destroy": (c_int, _P),
    "ring_buffer__new": (_P, c_int, OnEvent, _P, _P),
    "ring_buffer__consume": (c_int, _P),
    "ring_buffer__free": (None, _P),
}
"""Each with what it returns, and then what it takes."""


class UprobeOptions(ctypes.Structure):
    _fields_ = (
        ("sz", c_size_t),
        ("ref_ctr_offset", c_size_t),
        ("bpf_cookie", c_uint64),
        ("retprobe", c_bool),
        ("func_name", c_char_p),
    )


@cache
def library() -> ctypes.CDLL:
    try:
        found = ctypes.CDLL("libbpf.so.1", use_errno=True)
    except OSError:
        raise SeamwitnessError("the kernel's observer needs `apt install libbpf1`") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        getattr(found, name).restype, getattr(found, name).argtypes = result, arguments
    if not os.environ.get("LIBBPF_LOG_LEVEL"):
        found.libbpf_set_print(None)
    return found


def call(name: str, *arguments: object) -> int:
    """Raises OSError for a null pointer or a negative number."""
    result: int | None = getattr(library(), name)(*arguments)
    if result is None or result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
