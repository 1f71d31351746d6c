"""Putting bodies into a world's store, and looking at what is on the disk."""

import asyncio
import base64
import json
import random
import zlib
from hashlib import sha256

import zstandard

from seamwitness.log.content import clearing, pieces
from seamwitness.sink import messages as m
from seamwitness_addons.bodies import Bodies

_WORDS = [random.Random(n).randbytes(2 + n % 4).hex() for n in range(3000)]


class Worker:
    """A proxy worker's store of bodies, with the world's sink in place of the socket."""

    def __init__(self, world, limit=2**30):
        self.world, self.bodies = world, Bodies(self, limit)

    async def ask(self, message):
        return self.world.proxy.handle(m.DECODERS["proxy"](m.frame(1, message)[4:])[1])

    def keep(self, data):
        digest = sha256(data).hexdigest()
        asyncio.run(self.bodies.keep(self.world.run, data, digest, pieces.FINE))
        return self.world.run, digest


def body(world, run, digest):
    held = world.writer.content.body(run, digest)
    return held and b"".join(world.writer.content.read(held))


def used(world):
    return clearing.used_bytes(world.writer.content)


def settle(world):
    """Lets erasing and retention come to rest, and counts their steps."""
    eraser, steps = world.lifecycle.eraser, 0
    for _ in range(2):
        eraser._look_at, eraser.is_busy = 0, True
        while eraser.is_busy:
            eraser.step()
            steps += 1
    world.writer.commit()
    return steps


def histories(turns, habit="appends", seed=0):
    """The requests of an agent that sends all of its conversation each time."""
    rng, messages = random.Random(seed), []
    for turn in range(turns):
        text = " ".join(rng.choices(_WORDS, k=rng.randint(50, 500)))
        messages.append({"role": ("user", "assistant")[turn % 2], "content": [{"text": text}]})
        sent = messages[turn // 4 if habit == "drops the oldest" else 0 :]
        if habit == "moves cache markers":
            marked = [{**one, "cache_control": {"type": "ephemeral"}} for one in sent[-3:]]
            sent = sent[:-3] + marked
        system = f"It is turn {turn * 7919}." if habit == "edits the start" else "Be brief."
        yield json.dumps({"model": "m", "system": system, "messages": sent}).encode()


def found_in(folder, *secrets):
    """The files that hold one of them: plain, encoded, hashed, or in any zlib or zstd stream."""
    forms = [form for secret in secrets for form in _forms(secret)]
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return sorted(
        path.name
        for path, data in files.items()
        if any(form in text for text in (bytes(path), data, *_inflated(data)) for form in forms)
    )


def _forms(secret):
    digest = sha256(secret).digest()
    yield from (secret, secret.hex().encode(), digest, digest.hex().encode())
    for shift in range(3):
        yield base64.b64encode(bytes(shift) + secret)[4:-4]


def _inflated(data):
    starts = {
        b"\x78\x9c": zlib.decompressobj,
        b"\x1f\x8b\x08": lambda: zlib.decompressobj(31),
        b"\x28\xb5\x2f\xfd": zstandard.ZstdDecompressor().decompressobj,
    }
    for magic, make in starts.items():
        at = -1
        while (at := data.find(magic, at + 1)) >= 0:
            try:
                yield make().decompress(data[at : at + 70_000])
            except (zlib.error, zstandard.ZstdError):
                continue
