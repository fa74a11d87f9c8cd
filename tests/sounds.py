"""Generated sound, and videos that carry it along with subtitles or a timecode."""

import shutil
import subprocess
from contextlib import closing, contextmanager
from fractions import Fraction

import av
import numpy as np
import pytest

from cliptell.tracks import TrackOptions
from cliptell.tracks.speech import Reader
from tests.clips import scene

RATE = 16_000


@contextmanager
def speech_reader(model="never-loaded", language=None):
    """A function from a video to its speech."""
    options = TrackOptions(threads=1, speech_model=str(model), speech_language=language)
    with closing(Reader(options)) as reader:
        yield lambda video, captions=(): reader.read(str(video), captions)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def tone(seconds, hertz=440):
    time = np.arange(round(seconds * RATE)) / RATE
    return (0.5 * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def music(seconds, seed=0):
    """Plucked chords over a drum."""
    rng = np.random.default_rng(seed)
    beats = []
    for _ in range(round(4 * seconds)):
        root = 110 * 2 ** (rng.choice([0, 3, 5, 7, 10, 12]) / 12)
        chord = sum(tone(0.25, root * k * n) / n for k in (1, 1.5, 2.4) for n in range(1, 6))
        time = np.arange(len(chord)) / RATE
        drum = rng.normal(0, 1, len(chord)) * np.exp(-60 * time)
        beats.append(0.2 * (chord * np.exp(-6 * time) + drum))
    return np.concatenate(beats).astype(np.float32)


def spoken(text, folder, voice="en"):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    command = ["espeak-ng", "-v", voice, "-s", "140", "-w", folder / "spoken.wav", text]
    subprocess.run(command, check=True)
    resampler = av.AudioResampler("fltp", "mono", RATE)
    with av.open(folder / "spoken.wav") as file:
        frames = [part for frame in file.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def write_film(
    path, sound=None, frames=None, *, rate=5, timecode=None, subtitles=(), start=0, delay=0
):
    """A video whose tracks begin at `start` seconds, but for the sound, which is `delay` later.

    `subtitles` are (file, metadata) pairs, for Matroska. "disposition" among those is set.
    """
    rate = Fraction(rate)
    frames = scene(0, round(len(sound) / RATE * rate)) if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as output:
        picture = output.add_stream("libx264", rate, {"preset": "veryfast", "g": "50"})
        picture.height, picture.width, _ = frames[0].shape
        picture.thread_count = 1
        if timecode:
            output.metadata["timecode"] = timecode
        coder = {"aac_coder": "fast"}  # FFmpeg 9.1's others can loop for ever
        track = None if sound is None else output.add_stream("aac", RATE, coder, layout="mono")
        packets = []
        sources = [av.open(file) for file, _ in subtitles]
        for source, (_, tags) in zip(sources, subtitles, strict=True):
            stream = output.add_stream_from_template(source.streams[0])
            stream.metadata.update({k: v for k, v in tags.items() if k != "disposition"})
            stream.disposition = tags.get("disposition", 0)
            for packet in source.demux():
                if packet.size:
                    packet.pts = packet.dts = packet.pts + round(start / packet.time_base)
                    packet.stream = stream
                    packets.append(packet)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = number + round(start * rate), 1 / rate
            packets += picture.encode(frame)
        packets += picture.encode()
        if track:
            track.metadata["language"] = "eng"
            frame = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
            frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
            frame.pts = round((start + delay) * RATE)
            packets += [*track.encode(frame), *track.encode()]
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
        for source in sources:
            source.close()
    return path


def write_tracks(path, *tracks, languages=()):
    """A video with an uncompressed track for each list of channels."""
    with av.open(path, "w") as output:
        picture = output.add_stream("mpeg4", 1, width=32, height=32)
        streams = [
            output.add_stream("pcm_s16le", RATE, layout=f"{len(channels)}c") for channels in tracks
        ]
        for stream, language in zip(streams, languages, strict=False):
            stream.metadata["language"] = language
        for second in range(-(-len(tracks[0][0]) // RATE)):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            frame.pts = second
            output.mux(picture.encode(frame))
            for stream, channels in zip(streams, tracks, strict=True):
                samples = np.stack([c[second * RATE : (second + 1) * RATE] for c in channels], 1)
                whole = (samples.clip(-1, 1) * 32767).astype(np.int16).reshape(1, -1)
                sound = av.AudioFrame.from_ndarray(whole, "s16", stream.layout)
                sound.sample_rate, sound.pts = RATE, second * RATE
                output.mux(stream.encode(sound))
        output.mux(picture.encode())
    return path


def loud_span(samples, rate):
    """When the sound starts and stops, in seconds."""
    loud = np.flatnonzero(abs(samples) > 0.15)
    return loud[0] / rate, loud[-1] / rate
