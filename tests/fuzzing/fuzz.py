"""Coverage-guided fuzzing with atheris: `make fuzz`. Inputs and failures stay in `.fuzz/`.

To try a failure again: `PYTHONPATH=tests python -m fuzzing.fuzz TARGET FILE`.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["seamwitness", "seamwitness_addons"]):
    from fuzzing.mutations import mutate
    from fuzzing.targets import TARGETS

FOLDER = Path(".fuzz")


def mutator(data, most, seed):
    rng = random.Random(seed)
    changed = mutate(data, rng) if rng.random() < 0.7 else data
    return atheris.Mutate(data, most) if changed == data else changed[:most]


def fuzz_all(seconds):
    if not FOLDER.exists():
        for name in TARGETS:
            (FOLDER / name).mkdir(parents=True)
        tests = [sys.executable, "-m", "pytest", "-q", "-p", "fuzzing.seeds", "tests/wire"]
        subprocess.run(tests, env={**os.environ, "SEEDS": str(FOLDER)}, check=True)
    for name in TARGETS:
        limits = [f"-max_total_time={seconds}", "-max_len=20000", "-timeout=20"]
        places = [f"-artifact_prefix={FOLDER}/{name}-", FOLDER / name]
        subprocess.run([sys.executable, "-m", __spec__.name, name, *limits, *places], check=True)


if sys.argv[1] in TARGETS:
    atheris.Setup(sys.argv[1:], TARGETS[sys.argv[1]], custom_mutator=mutator)
    atheris.Fuzz()
else:
    fuzz_all(sys.argv[1])
