"""OpenAI's images, speech, transcription and video, and the hosts that imitate them."""

import math
from dataclasses import replace

from seamwitness.log import rows
from seamwitness.wire import usage
from seamwitness.wire.apis.base import Api, has_model
from seamwitness.wire.apis.billing import decimal
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json, first_object


class ImagesReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("data"), list):
            self.read_head(reply)
            if drawn := self.mapping(reply.get("svg_usage")):
                model = self.string(drawn.get("model"))
                self.set_extra_usage([usage.extra("svg", model, drawn, self)])

    def read_event(self, kind: str, event: Json) -> None:
        if kind.startswith(("image_generation.", "image_edit.")):
            self.read_head(event)
            if kind.endswith(".completed"):
                self.finish()

    def read_head(self, reply: Json) -> None:
        super().read_head(reply)
        stated = self.mapping(reply.get("usage"))
        if not stated.get("output_tokens_details"):
            self.set_unit("output_image_tokens", stated.get("output_tokens"))


class SpeechReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        self.understood = "audio_data" in reply  # Mistral's is JSON.

    def read_event(self, kind: str, event: Json) -> None:
        if kind.startswith("speech.audio."):
            self.read_head(event)
            stated = self.mapping(event.get("usage"))
            self.set_unit("output_audio_tokens", stated.get("output_tokens"))
            if kind.endswith(".done"):
                self.finish()

    def call(self) -> rows.Call:
        # Audio states no usage, and the models that answer with nothing else bill by the character.
        if not (self.understood or self.error):
            self.set_unit("input_characters", self.context.noted.get("characters"))
        return super().call()


class TranscriptionReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if isinstance(reply.get("text"), str):
            self.read_head(reply)
            self.texts.clear()
            self.add_text(0, reply["text"])
            seconds = self.mapping(reply.get("usage")).get("seconds", reply.get("duration"))
            if (length := decimal(seconds)) is not None:
                self.set_unit("input_audio_seconds", math.ceil(length))

    def read_event(self, kind: str, event: Json) -> None:
        if kind in ("transcript.text.delta", "transcription.text.delta"):
            self.add_text(0, event.get("delta", event.get("text")))
        elif kind in ("transcript.text.done", "transcription.done"):
            self.read_reply(event)
            self.finish()


class VideoReader(ModelReader):
    def read_reply(self, reply: Json) -> None:
        if _is_video(reply):
            self.read_head(reply)
            self.stop_reason = self.string(reply.get("status"))
        elif "request_id" in reply:  # xAI says no more until it is done.
            self.read_head({"id": reply["request_id"]})


def _is_images(reply: Json) -> bool:
    image = first_object(reply.get("data"))
    linked = "url" in image and image.keys() <= {"url", "revised_prompt"} and "id" not in reply
    return "created" in reply and ("b64_json" in image or linked)


def _is_transcription(reply: Json) -> bool:
    stated = reply.get("usage")
    if not (isinstance(reply.get("text"), str) and isinstance(stated, dict)):
        return False
    return stated.get("type") in ("tokens", "duration") or "prompt_audio_seconds" in stated


def _is_video(reply: Json) -> bool:
    return reply.get("object") == "video" and has_model(reply) and "status" in reply


def _note_speech(request: Json) -> Json:
    return {"characters": len(text)} if isinstance(text := request.get("input"), str) else {}


_VIDEOS = Api(
    name="openai.videos",
    routes=(
        "POST /v1/videos",
        "POST /videos/generations",
        "POST /videos/edits",
        "POST /videos/extensions",
        "POST /videos/{id}/remix",
    ),
    common=True,
    form=True,
    reader=VideoReader,
    is_request=lambda request: has_model(request) and "prompt" in request,
    is_reply=_is_video,
)
APIS = (
    Api(
        name="openai.images",
        routes=("POST /images/generations", "POST /images/edits", "POST /images/variations"),
        common=True,
        form=True,
        reader=ImagesReader,
        is_request=lambda request: has_model(request) or "prompt" in request,
        is_reply=_is_images,
    ),
    Api(
        name="openai.speech",
        routes=("POST /audio/speech",),
        opaque=True,
        reader=SpeechReader,
        note=_note_speech,
    ),
    Api(
        name="openai.transcription",
        routes=("POST /audio/transcriptions", "POST /audio/translations"),
        form=True,
        opaque=True,
        reader=TranscriptionReader,
        is_reply=_is_transcription,
    ),
    _VIDEOS,
    replace(_VIDEOS, routes=("GET /videos/{id}",), only_by_reply=True),
)
