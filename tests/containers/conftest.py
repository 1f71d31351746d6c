"""These tests need a Docker engine and take minutes, so only `.ci/containers` collects them."""

import os

if os.environ.get("SEAMWITNESS_TEST_CONTAINERS") != "1":
    collect_ignore_glob = ["*"]
