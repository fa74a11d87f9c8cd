"""A model on an OpenAI-compatible server. Frames go as images, which every such server takes."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from PIL import Image

from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.describers.vlm import question
from cliptell.describers.vlm.chat import ChatClient, NoAnswerError
from cliptell.errors import UsageError
from cliptell.video.clip import Clip


class EndpointDescriber:
    embedding_space = None
    batch = 1

    def __init__(self, options: ModelOptions) -> None:
        if options.model == ModelOptions.model:
            raise UsageError("an endpoint needs --model with the name that the server knows")
        if options.beam not in (None, 1):
            raise UsageError("an endpoint has no beam search; leave out --beam")
        self.name = options.model
        self.sampling = question.sampling_for(options, question.DEFAULT_SAMPLING)
        self._prompt = question.prompt_for(options)
        self._chat = ChatClient(options.endpoint or "", options.model)
        self.fingerprint = question.fingerprint_of(
            self._chat.address, self.name, self.sampling, self._prompt
        )

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        return [self._describe(clip) for clip in clips]

    def _describe(self, clip: Clip) -> Description:
        frames = question.frames_of(clip, self.sampling)
        content = [_image_part(image) for _, image in frames]
        content.append({"type": "text", "text": f"{question.introduction(frames)} {self._prompt}"})
        try:
            return Description(self._chat.ask(content))
        except NoAnswerError as error:
            return Description("", error=str(error))


def _image_part(image: Image.Image) -> dict[str, Any]:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=90)
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
