"""What pricing a call costs a proxy worker: `python benchmarks/cost.py`."""

import importlib
import time

import psutil

from seamwitness.log.rows import Call
from seamwitness.prices import Prices


def measure(label, prices, host, models):
    memory, start = psutil.Process().memory_info().rss, time.process_time()
    for model in models:
        usage = {"input_tokens": 1000, "output_tokens": 10, "cache_read_tokens": 500}
        prices.cost(Call(api="openai.chat", model=model, **usage), host)
    milliseconds = 1000 * (time.process_time() - start) / len(models)
    grown = (psutil.Process().memory_info().rss - memory) / 2**20
    print(f"{label}: {milliseconds:.2f} ms of CPU, {grown:.0f} MiB")


if __name__ == "__main__":
    importlib.import_module("seamwitness_addons.worker")  # What a worker has loaded anyway.
    prices = Prices()
    measure("The first call", prices, "api.openai.com", ["gpt-4o"])
    measure("Each later call", prices, "api.anthropic.com", ["claude-sonnet-4-5"] * 1000)
    measure("A new, unlisted name", prices, "openrouter.ai", [f"x{n}" for n in range(200)])
    measure("A host without prices", prices, "llm.test", ["gpt-4o"] * 1000)
