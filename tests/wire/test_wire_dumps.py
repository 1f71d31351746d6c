"""What a ledger holds of a call on a socket reads as the socket's own messages do."""

from seamwitness.prices import Prices
from seamwitness.wire import read_dumped_response, read_usage


def test_a_realtime_response():
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    dumped = {"id": "resp_1", "object": "realtime.response", "status": "completed"}
    usage = {"input_tokens": 5, "output_tokens": 2}
    facts, [tool] = read_dumped_response(dumped | {"output": [call], "usage": usage})
    assert (facts.response_id, facts.output_tokens, tool.id) == ("resp_1", 2, "c")


def test_gemini_lives_usage():
    usage = {"prompt_token_count": 5, "response_token_count": 2, "thoughts_token_count": 1}
    assert read_usage(usage).output_tokens == 3


def test_audio_beside_cached_text_has_a_price():
    text, audio = ({"modality": name, "tokenCount": 1000} for name in ("TEXT", "AUDIO"))
    usage = {"promptTokenCount": 2000, "candidatesTokenCount": 1, "cachedContentTokenCount": 1000}
    call = read_usage(usage | {"promptTokensDetails": [text, audio], "cacheTokensDetails": [text]})
    call.model = "gemini-2.5-flash"
    assert Prices.load(None).cost(call, "generativelanguage.googleapis.com")
