import numpy as np
import pytest
import transformers

from cliptell.config import EncoderConfig
from cliptell.describers.frames import FrameEncoder, load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.storage.features import provenance
from cliptell.video.clip import Clip
from cliptell.video.reader import read_clip
from tests import tiny
from tests.tiny import own_cache  # noqa: F401


def grey_clip(*levels):
    frames = np.uint8(levels)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)
    return Clip(0, 1, tuple(range(len(levels))), frames, 1)


def test_a_still_picture_is_encoded_once_and_a_slow_fade_is_not_lost():
    seen = []

    def brightness(frames):
        seen.append(frames[:, 0, 0, 0].tolist())
        return np.float32(seen[-1])[:, None]

    clips = [grey_clip(50, 50, 48, 200, 50), grey_clip(50), grey_clip(0, 4, 8, 12, 16)]
    features = FrameEncoder(brightness).embed(clips)
    assert seen == [[50, 200, 50, 50, 0, 8, 16]]
    assert [rows[:, 0].tolist() for rows in features] == [
        [50, 50, 50, 200, 50],
        [50],
        [0, 0, 8, 8, 16],
    ]


def test_features_are_what_a_feature_file_would_hold():
    (features,) = FrameEncoder(lambda frames: np.full((1, 1), 0.1, np.float32)).embed(
        [grey_clip(0)]
    )
    assert features.dtype == np.float32 and features[0, 0] == np.float16(0.1)


@pytest.mark.parametrize("family", ["VideoMAE", "Timesformer", "Vivit"])
def test_a_motion_model_gets_its_default_window_and_its_stride(tmp_path, family):
    defaults = getattr(transformers, f"{family}Config")()
    (tmp_path / "config.json").write_text(f'{{"model_type": "{defaults.model_type}"}}')
    plain, strided = (EncoderConfig(motion={"name": str(tmp_path), "stride": n}) for n in (1, 4))
    sampling = sampling_for(strided, 2)
    assert (sampling.window, sampling.stride) == (defaults.num_frames, 4)
    assert provenance(plain) != provenance(strided)


def test_motion_goes_before_appearance_and_needs_pytorch():
    plain = EncoderConfig(name=tiny.resnet(), size=32)
    both = EncoderConfig(name=tiny.resnet(), size=32, motion={"name": tiny.motion("VideoMAE")})
    clip = read_clip(tiny.videos() / "clip0.mp4", sampling_for(both, 32))
    assert clip.windows.shape == (32, 4, 32, 32, 3) and sampling_for(plain, 32).window == 0

    (appearance,), (joined,) = (
        load_frame_encoder(config, ModelOptions()).embed([clip]) for config in (plain, both)
    )
    assert joined.shape == (32, 12 + 16) and np.array_equal(joined[:, 12:], appearance)
    assert np.array_equal(joined[0], joined[1])  # the video has 16 frames
    assert not np.array_equal(joined[0, :12], joined[8, :12])
    for config in (plain, both):
        with pytest.raises(UsageError, match="--runtime torch"):
            load_frame_encoder(config, ModelOptions(runtime="onnx"))
