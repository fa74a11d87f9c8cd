"""The graphs of `d2-vl` against transformers and PyTorch."""

import numpy as np
import pytest
import torch

from cliptell.describers.loading import load_trained
from cliptell.models import d2_vl
from cliptell.models.prior import TorchPrior
from cliptell.onnx.d2_vl import Steering
from cliptell.onnx.llama import LanguageModel
from cliptell.onnx.smolvlm import ImageEncoder
from cliptell.storage.weights import fetch_tensors
from tests import tiny_prior
from tests.onnx.test_encoders import cosines, frames
from tests.tiny import no_curves, own_cache  # noqa: F401


@pytest.fixture
def source():
    return str(tiny_prior.smolvlm()), None


@pytest.fixture
def reference(source):
    return TorchPrior(*source, torch.device("cpu"), torch.get_num_threads())


def test_the_image_encoder_is_transformers(source, reference):
    (picture,) = frames(1)
    ours = ImageEncoder(*source, quantised=False)(picture)
    np.testing.assert_allclose(ours, reference(picture), atol=1e-3)
    assert cosines(ImageEncoder(*source)(picture), ours).min() > 0.99


def test_merged_tokens_go_back_to_their_places(source):
    picture = np.zeros((32, 32, 3), np.uint8)
    picture[:16, 16:] = 255
    whole, merged = (ImageEncoder(*source, merge=m, quantised=False)(picture) for m in (0, 0.2))
    assert not np.allclose(whole, merged)
    assert np.linalg.norm(merged - whole[1], axis=1).argmin() == 1


def conversation(model, adapter):
    """The logits along two prompts of two rows each, whose rows then swap and drop out."""
    begun = [model.begin(model.embed(prompt), 4) for prompt in ([5, 7, 8, 9], [5, 9, 30, 7])]
    if adapter is not None:
        begun[0][0].adapter = adapter
    context = model.stack([context for context, _ in begun], 2)
    start, seen = context.length, [np.array([state for _, state in begun])]
    for parents, tokens in [
        ([0, 1, 2, 3], [10, 11, 12, 13]),
        ([1, 0, 3, 3], [14, 15, 16, 17]),
        ([3, 2], [18, 19]),
    ]:
        context.reorder(np.array(parents), start)
        seen.append(context.read(model.embed([[token] for token in tokens]))[:, 0])
    return model.logits(np.concatenate(seen))


@pytest.mark.parametrize("adapter", [None, tiny_prior.adapter()])
def test_the_language_model_is_transformers_as_its_rows_are_reordered(source, reference, adapter):
    theirs = conversation(reference, adapter)
    np.testing.assert_allclose(
        conversation(LanguageModel(*source, quantised=False), adapter), theirs, atol=0.02
    )
    assert cosines(conversation(LanguageModel(*source), adapter), theirs).min() > 0.98
    assert np.allclose(conversation(reference, None), theirs, atol=0.02) == (adapter is None)


@pytest.fixture
def steering():
    bundle = load_trained(str(tiny_prior.trained()))
    tokens = bundle.weights["tokens"].astype(np.int64)
    head = fetch_tensors(*bundle.config.prior.source)["lm_head.weight"][tokens]
    return bundle, d2_vl.Steering(
        bundle.config, 32, torch.tensor(tokens), torch.tensor(head)
    ).eval()


@torch.no_grad()
def residual(model, features, states, used):
    real = torch.ones(states.shape[:2], dtype=torch.bool)
    return model(torch.tensor(features), torch.tensor(states), real, torch.tensor(used)).numpy()


@pytest.mark.parametrize("count", [1, 3, 4])
def test_the_steering_starts_at_zero_and_its_graph_is_pytorchs(steering, count):
    (bundle, model), rng = steering, np.random.default_rng(0)
    features = rng.standard_normal((2, count, 32), np.float32)
    states = rng.standard_normal((2, 3, 64), np.float32)
    used = np.zeros((6, len(model.tokens)), np.float32)
    assert not residual(model, features, states, used).any()

    model.load_state_dict({name: torch.tensor(tensor) for name, tensor in bundle.weights.items()})
    used[4, hinted := int(model.words.any(dim=1).int().argmax())] = 1
    written = [(), (), (), (), (int(model.tokens[hinted]),), ()]
    graph, logits = Steering(bundle), np.zeros((6, 1000), np.float32)
    clips = np.array([0, 0, 0, 1, 1, 1])
    graph.steer(graph.encode(list(features)), states.reshape(6, -1), logits, clips, written)
    expected = residual(model, features, states, used)
    np.testing.assert_allclose(logits[:, model.tokens], expected, atol=1e-3)
    assert np.count_nonzero(logits) == expected.size
