"""Guards in a real sidecar."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from harness import wait_for


def in_force(sidecar, path):
    digest = sha256(path.read_bytes()).hexdigest()
    wait_for(lambda: sidecar.api.get("/v1/policy").json()["sha256"] == digest)


def beside(work, *arguments, **options):
    """The future of work that may be held."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work, *arguments, **options)
    pool.shutdown(wait=False)
    return future


def held(sidecar, run):
    def waiting():
        found = sidecar.items("/v1/holds")
        return [one for one in found if one["run"] == run["id"] and one["state"] == "waiting"]

    return wait_for(waiting)[-1]["id"]


def order(sidecar, route, **body):
    sidecar.api.post(f"/v1/{route}", json=body).raise_for_status()
