"""Long test videos from short clips, for the benchmarks of reading and of timelines."""

import math
from fractions import Fraction

import av
from PIL import ImageOps


def join(clips, path, size, rate, *, preset="medium", seconds=math.inf):
    """Encode `clips` one after another, letterboxed, with a keyframe every 2 s.

    Returns the time at which each clip begins.
    """
    options = {"preset": preset, "g": str(2 * rate), "sc_threshold": "0"}
    starts, written = [], 0
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=rate, options=options)
        stream.width, stream.height = size
        for clip in clips:
            first = written
            starts.append(first / rate)
            with av.open(str(clip)) as source:
                own_rate = source.streams.video[0].guessed_rate
                for shown, frame in enumerate(source.decode(video=0), 1):
                    if written >= seconds * rate:
                        break
                    picture = av.VideoFrame.from_image(ImageOps.pad(frame.to_image(), size))
                    picture = picture.reformat(format="yuv420p")
                    while written - first < shown * rate / own_rate:
                        picture.pts, picture.time_base = written, Fraction(1, rate)
                        output.mux(stream.encode(picture))
                        written += 1
        output.mux(stream.encode())
    return starts


def loop(piece, path, seconds):
    """Repeat `piece`, without encoding it again, up to the first keyframe after `seconds`."""
    with av.open(str(piece)) as source, av.open(str(path), "w") as output:
        original = source.streams.video[0]
        stream = output.add_stream_from_template(original)
        offset = 0
        while True:
            source.seek(0)
            for packet in source.demux(original):
                if not packet.size:
                    continue
                packet.pts += offset
                packet.dts += offset
                if packet.is_keyframe and packet.pts * original.time_base >= seconds:
                    return path
                packet.stream = stream
                output.mux(packet)
            offset += original.duration
