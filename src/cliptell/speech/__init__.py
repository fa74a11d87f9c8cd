"""What is said in a video, from its own subtitles or else from Whisper."""

from cliptell.speech.transcriber import DEFAULT_MODEL, Transcriber

__all__ = ["DEFAULT_MODEL", "Transcriber"]
