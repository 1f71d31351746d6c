"""No value of the wrong type trips the readers of batches, billing and the further model APIs."""

import random

import pytest

from wire import kit
from wire import test_wire_batches as batches
from wire import test_wire_billing as billing
from wire import test_wire_other_models as others
from wire.kit import answer, ask, sse
from wire.test_wire_hostile import assert_sound, assert_storable, mutations

SAMPLE = 25
ITERATIONS = [billing.step("message", 1, 1, "a", 1), billing.step("fallback_message", 1, 1, "b")]
ACTION = {"type": "submit_tool_outputs", "submit_tool_outputs": {"tool_calls": [others.FUNCTION]}}
RUN = others.run("requires_action", required_action=ACTION)
FILE = f"{batches.OPENAI}/files/f/content"

# The request's URL and body (None for a GET), the reply, and how that becomes bytes.
CASES = [
    *((url, body, reply, kit.encode) for url, body, reply, *_ in others.CHATS.values()),
    *(
        (url, body, events, lambda found, frame=frame: frame(*found))
        for url, body, _, events, frame, _ in others.CHATS.values()
    ),
    *((*case[1:4], kit.encode) for case in others.OTHERS if isinstance(case[3], dict)),
    (f"{others.OPENAI}/messages", kit.TURNS, billing.message(iterations=ITERATIONS), kit.encode),
    (f"{others.OPENAI}/responses", others.INPUT, kit.response(*billing.HOSTED), kit.encode),
    (f"{others.OPENAI}/threads/runs", {"tool_outputs": [{"output": "a"}]}, RUN, sse),
    (f"{batches.OPENAI}/batches", batches.SUBMITTED, batches.DONE, kit.encode),
    (
        f"{batches.ANTHROPIC}/batches",
        *({"requests": [{"params": kit.TURNS}]}, batches.MESSAGE_BATCH, kit.encode),
    ),
    (FILE, None, batches.output(kit.COMPLETION), kit.lines),
    (f"{batches.ANTHROPIC}/batches/b/results", None, batches.result("errored"), kit.lines),
]


def some_mutations(value, rng):
    found = [changed for changed in mutations(value) if type(changed) is type(value)]
    return rng.sample(found, min(SAMPLE, len(found)))


@pytest.mark.parametrize(("url", "body", "reply", "frame"), CASES, ids=range(len(CASES)))
def test_wrong_types(url, body, reply, frame):
    rng = random.Random(url)
    request = ask(url, method="GET") if body is None else ask(url, body)
    for changed in some_mutations(reply, rng):
        assert_sound(answer(request, frame(changed)))
    for changed in some_mutations(body, rng) if isinstance(body, dict) else ():
        assert_storable(ask(url, changed).entries)
