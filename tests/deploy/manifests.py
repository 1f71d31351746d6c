"""The manifests of deploy/kubernetes, as the real Kustomize builds them."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

from harness import clean_environment

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "deploy" / "kubernetes"
KUSTOMIZATIONS = sorted(
    path.parent.name
    for path in FOLDER.glob("*/kustomization.yaml")
    if yaml.safe_load(path.read_text())["kind"] == "Kustomization"
)


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH; .ci/run shows how to get it")


@cache
def build(name):
    built = subprocess.run(
        [tool("kubectl"), "kustomize", FOLDER / name],
        capture_output=True,
        text=True,
        env=clean_environment(KUBECONFIG=os.devnull),
    )
    assert (built.returncode, built.stderr) == (0, "")
    return list(yaml.safe_load_all(built.stdout))


def objects(kind, *names):
    return [found for name in names for found in build(name) if found["kind"] == kind]


def workloads(*names):
    return [found for name in names for found in build(name) if "template" in found.get("spec", {})]


def pod(name):
    (workload,) = workloads(name)
    return workload["spec"]["template"]["spec"]


def containers(name):
    """By name, in the order in which they start."""
    spec = pod(name)
    return {c["name"]: c for c in spec.get("initContainers", []) + spec["containers"]}


def variables(container):
    return {variable["name"]: variable["value"] for variable in container.get("env", [])}
