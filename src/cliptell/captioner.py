"""The one way to caption a file: the command line, the server and Ray all come through here."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self

from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.writers import main_caption
from cliptell.video.pool import Decoded, Decoders, decoding_task

if TYPE_CHECKING:
    from cliptell.describers.protocols import Describer, Description
    from cliptell.video.clip import Clip, Span
    from cliptell.video.shots import Shot

_SECONDS_TO_JOIN = 0.1
"""How long a batch waits for one more clip. A lone clip's search leaves all cores but one idle."""


class Captioner:
    """Says what happens in videos and images.

    Files are decoded in child processes, which end with `close`, with a `with` block, or when
    the captioner is dropped. Threads may share one captioner.
    """

    def __init__(self, describer: Describer, decoders: Decoders | None = None) -> None:
        self.describer = describer
        self._decoders = decoders or Decoders()

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] = ModelOptions.model,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Self:
        """Load a bundled model, a folder or a Hub id. The options are the command line's."""
        from cliptell.describers.loading import load_describer

        return cls(load_describer(ModelOptions(os.fspath(model), **options)), Decoders(timeout))

    @property
    def name(self) -> str:
        """The `model` of every result."""
        return self.describer.name

    def caption(
        self,
        video: str | os.PathLike[str],
        *,
        timeline: bool = False,
        explain: bool = False,
        span: Span | None = None,
    ) -> Result:
        """Caption one file, or the `span` of it in seconds. Raises `InputError` for a bad file.

        With `timeline` there is a segment for each shot, and the result's caption is the one
        that is on screen longest. `explain` fills each segment's `words`.
        """
        if timeline and span:
            raise UsageError("a timeline covers the whole video, so it cannot take a span")
        *_, result = self._stream(os.fspath(video), timeline, explain, span)
        assert isinstance(result, Result)
        return result

    def stream(
        self, video: str | os.PathLike[str], *, timeline: bool = True, explain: bool = False
    ) -> Generator[Segment | Result, None, None]:
        """Each segment as soon as it is known, then the result. Closing it stops the work."""
        return self._stream(os.fspath(video), timeline, explain, None)

    def caption_many(
        self, videos: Iterable[str | os.PathLike[str]], *, timeline: bool = False
    ) -> Generator[Result, None, None]:
        """One result for each file, lazily and in order. A bad file gives one with an `error`."""
        if isinstance(videos, str | os.PathLike):
            raise UsageError("caption_many takes a list of paths; for one file, use caption")
        sampling = self.describer.sampling
        tasks = (decoding_task(os.fspath(video), sampling, timeline) for video in videos)
        batch: list[tuple[str, Decoded | Result]] = []
        with closing(self._decoders.run(tasks)) as decoded:
            for task, worker in decoded:
                if batch and not worker.ready_within(_SECONDS_TO_JOIN):
                    yield from self._flush(batch)
                try:
                    with closing(worker.collect()) as parts:
                        if timeline:
                            *_, outcome = self._timeline(task.path, parts, explain=False)
                        else:
                            (outcome,) = parts
                except InputError as error:
                    outcome = self._failure(task.path, error.cause)
                assert not isinstance(outcome, Segment)
                batch.append((task.path, outcome))
                if timeline or len(batch) == self.describer.batch:
                    yield from self._flush(batch)
            yield from self._flush(batch)

    def close(self) -> None:
        """End the decoding processes. They start again if needed."""
        self._decoders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _stream(
        self, file: str, timeline: bool, explain: bool, span: Span | None
    ) -> Generator[Segment | Result, None, None]:
        task = decoding_task(file, self.describer.sampling, timeline, span)
        with closing(self._decoders.run([task])) as decoded:
            _, worker = next(decoded)
            with closing(worker.collect()) as parts:
                if timeline:
                    yield from self._timeline(file, parts, explain)
                    return
                (item,) = parts
        (said,) = self._describe([item], explain)
        if said.error:
            raise InputError(file, said.error)
        result = self._result(file, item.clip, said)
        yield from result.segments
        yield result

    def _flush(self, batch: list[tuple[str, Decoded | Result]]) -> list[Result]:
        """Empty `batch`, describing its clips in one call."""
        said = iter(self._describe([item for _, item in batch if isinstance(item, Decoded)]))
        results = [
            item if isinstance(item, Result) else self._result(file, item.clip, next(said))
            for file, item in batch
        ]
        batch.clear()
        return results

    def _describe(self, items: list[Decoded], explain: bool = False) -> list[Description]:
        from cliptell.describers.protocols import Description
        from cliptell.timeline import blank_caption

        clips = [item.clip for item in items if not item.blank]
        said = iter(self.describer.describe(clips, explain=explain) if clips else ())
        return [Description(blank_caption(i.blank)) if i.blank else next(said) for i in items]

    def _result(self, file: str, clip: Clip, said: Description) -> Result:
        if said.error:
            return self._failure(file, said.error)
        segment = Segment(
            clip.start,
            clip.end,
            said.text,
            said.confidence,
            clip.times,
            said.words,
            said.embeddings,
        )
        return Result(file, clip.duration, said.text, (segment,), self.name, clip.warnings)

    def _failure(self, file: str, cause: str) -> Result:
        return Result.failed(file, self.name, f"{file}: {cause}")

    def _timeline(
        self, file: str, shots: Iterable[Shot], explain: bool
    ) -> Iterator[Segment | Result]:
        from cliptell.timeline import DescriptionError, caption_shots

        warnings: dict[str, None] = {}
        duration = 0.0

        def noted() -> Iterator[Shot]:
            nonlocal duration
            for shot in shots:
                warnings.update(dict.fromkeys(shot.clip.warnings))
                duration = shot.clip.duration
                yield shot

        segments = []
        try:
            for segment in caption_shots(noted(), self.describer, explain=explain):
                segments.append(segment)
                yield segment
        except DescriptionError as error:
            raise InputError(file, str(error)) from error
        yield Result(
            file, duration, main_caption(segments), tuple(segments), self.name, tuple(warnings)
        )
