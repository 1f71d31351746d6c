"""The files in requirements/ satisfy pyproject.toml. If not, run `make lock`."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
RUNTIME, GROUPS = PROJECT["project"]["dependencies"], PROJECT["dependency-groups"]
WANTED = {
    "runtime": RUNTIME,
    "build": PROJECT["build-system"]["requires"] + GROUPS["build"],
    "dev": RUNTIME + GROUPS["dev"],
}
PIN = re.compile(r"([\w.-]+)==([\w.!+]+)( ; [^\\]+)?( \\\n +--hash=sha256:[0-9a-f]{64})+\n")


def text(lock):
    return (ROOT / "requirements" / f"{lock}.txt").read_text()


def pins(lock):
    return {(canonicalize_name(pin[1]), pin[2]) for pin in PIN.finditer(text(lock))}


@pytest.mark.parametrize("lock", WANTED)
def test_a_lock_satisfies_the_project(lock):
    for wanted in map(Requirement, WANTED[lock]):
        versions = [v for name, v in pins(lock) if name == canonicalize_name(wanted.name)]
        assert versions and all(v in wanted.specifier for v in versions), f"make lock: {wanted}"


@pytest.mark.parametrize("lock", WANTED)
def test_a_lock_holds_only_pins_with_hashes_and_names_no_host(lock):
    assert re.sub(r"#.*", "", PIN.sub("", text(lock))).split() == []
    assert "://" not in text(lock)


def test_the_tests_run_on_the_versions_that_users_get():
    assert pins("runtime") <= pins("dev")
