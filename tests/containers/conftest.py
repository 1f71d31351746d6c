"""These tests need a Docker engine and take minutes, so only `.ci/containers` collects them."""

import os
import subprocess
from pathlib import Path

import pytest

if os.environ.get("SEAMWITNESS_TEST_CONTAINERS") != "1":
    collect_ignore_glob = ["*"]

WITH_DEBS = r"""
FROM python:3.13-slim
COPY *.deb /debs/
RUN cd /debs && for deb in *.deb; do dpkg-deb --field $deb && stat -c 'Size: %s' $deb \
        && printf 'Filename: %s\nSHA256: %.64s\n\n' $deb "$(sha256sum $deb)"; done > Packages \
    && echo 'deb [trusted=yes] file:/debs ./' > /etc/apt/sources.list
"""


@pytest.fixture(scope="session", autouse=True)
def _apt_without_a_network():
    """Before any test, since a base image that changed later would void the builder's cache."""
    if debs := os.environ.get("SEAMWITNESS_TEST_DEBS"):
        Path(debs, "Dockerfile").write_text(WITH_DEBS)
        subprocess.run(["docker", "build", "-t", "python:3.13-slim", debs], check=True)
