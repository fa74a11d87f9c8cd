"""The `camera` track: how the camera moves, from the motion that captioning measures."""

from dataclasses import replace

from cliptell.results import Span
from cliptell.video.clip import Clip


class CameraTrack:
    """Takes a clip, or the shots of a timeline in order."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def add(self, clip: Clip, *, cut: bool = True) -> None:
        """A movement that carries on from the shot before is one span, unless there is a `cut`."""
        for movement in clip.motion.camera if clip.motion else ():
            last = self.spans[-1] if self.spans and not cut else None
            if last and (last.end, last.text) == (movement.start, movement.kind):
                self.spans[-1] = replace(last, end=movement.end)
            else:
                self.spans.append(Span(movement.start, movement.end, movement.kind))
