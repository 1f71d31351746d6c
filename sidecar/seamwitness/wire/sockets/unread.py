"""Sockets that run a model which we do not read. Their one call makes the verdict `unknown`."""

from seamwitness.wire.fields import Json
from seamwitness.wire.sockets.protocol import Protocol, kind_of, object_at

NOT_READ = "this API's messages are only hashed"


class _Unread(Protocol[None]):
    def client(self, message: Json, data: bytes) -> None:
        self.calls.unread(self.api, NOT_READ, data)

    def server(self, message: Json, data: bytes) -> None:
        self.calls.unread(self.api, NOT_READ, None)


class Speech(_Unread):
    """OpenAI's Live and translation sessions."""

    api = "openai.realtime"
    paths = (r"/realtime/translations", r"/live/sessions(?:/[^/]+/(?:attach|fork))?")

    @staticmethod
    def is_client(message: Json) -> bool:
        appends = ("session.input_audio.append", "session.input_audio_buffer.append")
        return kind_of(message) in appends and "audio" in message

    @staticmethod
    def is_server(message: Json) -> bool:
        kind, session = kind_of(message), object_at(message, "session")
        if kind == "session.created":
            return session.get("type") == "translation" and "model" in session
        started = kind == "session.started" and "model" in session
        return "event_id" in message and (started or kind == "response.event")


class Music(_Unread):
    api = "gemini.live"
    paths = (r"bidigeneratemusic",)
    common = False

    @staticmethod
    def is_client(message: Json) -> bool:
        return "weightedPrompts" in object_at(message, "clientContent")

    @staticmethod
    def is_server(message: Json) -> bool:
        return "audioChunks" in object_at(message, "serverContent")
