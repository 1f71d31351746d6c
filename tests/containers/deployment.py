"""A fresh copy of the repository as a compose project, driven by the text of the docs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
STAND_INS = "examples/demo/stand-ins.yml"


def blocks(heading, page="deploy.md"):
    """The code blocks under a heading of the page."""
    sections = re.split(r"^#+ (.*)\n", (ROOT / "docs" / page).read_text(), flags=re.M)
    return re.findall(r"^```\w+\n(.*?)^```", sections[sections.index(heading) + 1], re.M | re.S)


class Deployment:
    def __init__(self, folder):
        self.folder = folder
        self.name = f"seamwitness-test-{os.urandom(4).hex()}"
        theirs = ("COMPOSE_", "SEAMWITNESS_")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(theirs)}
        self.variables |= {"COMPOSE_PROJECT_NAME": self.name, "NO_PROXY": "*", "no_proxy": "*"}
        listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
            if (ROOT / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, folder / name)
        (folder / ".venv").symlink_to(sys.prefix)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.attempt("docker compose logs --tail 30").stdout)
        self.sh(f"docker compose -p {self.name} down --volumes --remove-orphans")

    def attempt(self, script, input=""):
        return subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.variables,
            input=input,
            capture_output=True,
            text=True,
        )

    def sh(self, script, input=""):
        result = self.attempt(script, input)
        assert result.returncode == 0, f"{script}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
        return result.stdout

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def container(self, service):
        return json.loads(self.sh(f"docker inspect $(docker compose ps -aq {service})"))[0]

    def address(self, service, network):
        networks = self.container(service)["NetworkSettings"]["Networks"]
        return networks[f"{self.name}_{network}"]["IPAddress"]

    def probe(self, service, *arguments):
        """Runs probe.py in a container."""
        how = "run --rm -T" if service == "agent" else "exec -T"
        command = f"docker compose {how} {service} python - {' '.join(arguments)}"
        return json.loads(self.sh(command, Path(__file__).with_name("probe.py").read_text()))
