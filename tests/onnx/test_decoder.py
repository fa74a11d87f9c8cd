"""One contract, over both runtimes and tiny models with every switch."""

import itertools
import json

import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from cliptell.config import ModelConfig
from cliptell.cpu import thread_map
from cliptell.errors import InputError
from cliptell.generation.decoding import SearchOptions, beam_search, trace_attention
from cliptell.models.assembly import build_model, load_caption_model, own_tensors
from cliptell.models.base import Captions
from cliptell.models.runtime import TorchRuntime
from cliptell.onnx import syntax
from cliptell.onnx.decoder import OnnxRuntime
from cliptell.storage.model_folder import Manifest, load_bundle, write_bundle
from cliptell.text.vocabulary import END, MARKERS, PAD, START, Vocabulary

WIDTH = 12
VOCABULARY = Vocabulary((*MARKERS, *"abcdefghi"), (0, 0, 0, 0, *range(30, 3, -3)))
D2 = {"width": 16, "heads": 2, "feedforward": 24, "temporal_layers": 2, "decoder_layers": 2}
VADD = {"hidden": 10, "embedding": 6, "attention": 7}


def switches(architecture, *names):
    for values in itertools.product([True, False], repeat=len(names)):
        chosen = dict(zip(names, values, strict=True))
        label = "-".join([architecture, *(name for name in names if chosen[name])])
        yield pytest.param({"architecture": architecture, architecture: chosen}, id=label)


HINTED = {"hint_width": 5, "forecast_width": 8}
FULL = [
    pytest.param({**HINTED, "d2": {"tie_embeddings": True}}, id="d2-hints-tied"),
    pytest.param({**HINTED, "hint_gates": 3, "d2": {"tie_embeddings": True}}, id="d2-gates-tied"),
    pytest.param({**HINTED, "architecture": "vadd"}, id="vadd-hints"),
    pytest.param({**HINTED, "hint_gates": 3, "architecture": "vadd"}, id="vadd-gates"),
]
VARIANTS = [
    *FULL,
    *switches("d2", "residual_attention", "temporal_attention", "syntax_aware"),
    pytest.param({"d2": {"syntax_aware": False, "readout": True}}, id="d2-readout-alone"),
    *switches("vadd", "visual_aware", "dual_stream"),
    pytest.param({"architecture": "vadd", "vadd": {"teacher_share": 0}}, id="vadd-self"),
    pytest.param({"architecture": "vadd", "vadd": {"teacher_share": 1}}, id="vadd-teacher"),
    pytest.param({"encoder": {"standardise": False, "frames": 1}}, id="d2-raw-features"),
]
RUNTIMES = {
    "torch": lambda bundle: TorchRuntime(load_caption_model(bundle)),
    "onnx": lambda bundle: OnnxRuntime(bundle, quantised=False),
}


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "vocab_size": 32, "n_positions": 16}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder := tmp_path_factory.mktemp("gpt"))
    return str(folder)


@pytest.fixture
def make_bundle(tmp_path, gpt):
    def make(settings):
        torch.manual_seed(0)
        sizes = {"d2": D2 | settings.get("d2", {}), "vadd": VADD | settings.get("vadd", {})}
        config = ModelConfig(**settings | sizes, syntax={"name": gpt}, text={"max_words": 3})
        shapes = {"h.0.mlp.c_fc.weight.down": (16, 2), "h.0.mlp.c_fc.weight.up": (2, 64)}
        shapes = shapes | {"h.1.ln_1.weight": (16,)} if config.uses_syntax else {}
        tuning = {name: 0.3 * torch.randn(shape).numpy() for name, shape in shapes.items()}
        tensors = own_tensors(build_model(config, WIDTH, VOCABULARY, tuning))
        weights = {name: (t + 0.2 * torch.randn_like(t)).numpy() for name, t in tensors.items()}
        manifest = Manifest(model=config, feature_width=WIDTH)
        write_bundle(tmp_path / "model", manifest, VOCABULARY, weights, tuning, "")
        return load_bundle(tmp_path / "model")

    return make


def features(clips, frames):
    return np.random.default_rng(frames).standard_normal((clips, frames, WIDTH), np.float32)


def search(runtime, bundle, clips, beam=3):
    return beam_search(runtime.begin(clips, beam), SearchOptions(bundle.config.max_tokens))


@pytest.mark.parametrize("settings", VARIANTS)
def test_float_graphs_match_torch_step_by_step(make_bundle, settings):
    bundle = make_bundle(settings)
    runtimes = [load(bundle) for load in RUNTIMES.values()]
    rng = np.random.default_rng(0)
    for frames in (1, 2, 12, 17):
        steppers = [runtime.begin(features(3, frames), 2) for runtime in runtimes]
        tokens, parents = np.full(6, START), np.arange(6)
        for position in range(5):
            expected, actual = (s.advance(tokens, parents)[tokens != PAD] for s in steppers)
            np.testing.assert_allclose(actual, expected, atol=1e-4)
            expected, actual = (s.attention()[tokens != PAD] for s in steppers)
            np.testing.assert_allclose(actual, expected, atol=2e-5)
            tokens = rng.integers(len(MARKERS), len(VOCABULARY), 6)
            parents = np.arange(6) // 2 * 2 + rng.integers(0, 2, 6)
            if position >= 2:  # the first clip has ended, and so has a row of the last
                tokens[[0, 1, 4]], parents[4:] = PAD, [4, 5]


@pytest.mark.parametrize("frames", [1, 5])
@pytest.mark.parametrize("settings", FULL)
def test_forecasts_match_torch(make_bundle, settings, frames):
    bundle = make_bundle(settings)
    expected, actual = (load(bundle).forecast(features(3, frames)) for load in RUNTIMES.values())
    assert expected.shape == (3, len(VOCABULARY))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_both_runtimes_give_the_hints_as_meanings(make_bundle):
    bundle = make_bundle(HINTED)
    expected, actual = (load(bundle).meanings for load in RUNTIMES.values())
    assert expected.shape == (len(VOCABULARY), HINTED["hint_width"])
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_plain_model_has_neither_forecasts_nor_meanings(make_bundle, runtime):
    runtime = RUNTIMES[runtime](make_bundle({"architecture": "vadd"}))
    assert runtime.forecast(features(1, 2)) is None and runtime.meanings is None


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("settings", FULL)
def test_search_scores_equal_teacher_forcing(make_bundle, settings, runtime):
    bundle, clips = make_bundle(settings), features(3, 4)
    model, runtime = load_caption_model(bundle), RUNTIMES[runtime](bundle)
    for clip, hypotheses in zip(clips, search(runtime, bundle, clips), strict=True):
        memory = model.encode(torch.from_numpy(clip[None]))
        for hypothesis in hypotheses:
            captions = Captions(torch.tensor([[[START, *hypothesis.tokens]]]), torch.ones(1, 1))
            expected = model.log_likelihood(memory, captions).item()
            assert hypothesis.log_probability == pytest.approx(expected, abs=1e-3)
    traces = trace_attention(runtime.begin(clips, 1), [(4, END), (5, 6, 7, END), (END,)])
    assert [trace.shape for trace in traces] == [(2, 5), (4, 5), (1, 5)]
    np.testing.assert_allclose(np.concatenate(traces).sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("settings", FULL)
def test_batch_threads_and_kept_prefixes_change_no_bit(make_bundle, monkeypatch, settings, beam):
    bundle, clips = make_bundle(settings), features(7, 5)
    together = search(OnnxRuntime(bundle), bundle, clips, beam)
    single = OnnxRuntime(bundle)
    halves = thread_map(lambda h: search(single, bundle, h, beam), [clips[:3], clips[3:]], 2)
    assert halves == [together[:3], together[3:]]
    assert search(single, bundle, clips[::-1], beam) == together[::-1]
    monkeypatch.setattr(syntax, "_TREE_BYTES", 0)
    assert [search(single, bundle, clip[None], beam)[0] for clip in clips] == together


def test_int8_is_close_to_float(make_bundle):
    bundle, start = make_bundle({}), (np.full(3, START), np.arange(3))
    exact, rounded = (
        OnnxRuntime(bundle, quantised=quantised).begin(features(3, 4), 1).advance(*start)
        for quantised in (False, True)
    )
    assert 0 < np.abs(exact - rounded).max() < 0.1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decoder_layers": 3}, "layers.2.* is missing"),
        ({"decoder_layers": 1}, "no use for layers.1"),
        ({"width": 32}, "do not fit"),
    ],
)
def test_weights_that_do_not_fit_the_configuration_are_refused(make_bundle, cache, change, cause):
    folder = make_bundle({}).folder
    manifest = json.loads((folder / "config.json").read_text())
    manifest["model"]["d2"] |= change
    (folder / "config.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=f"weights.safetensors: .*{cause}"):
        OnnxRuntime(load_bundle(folder))
    assert not list(cache.rglob("*.onnx"))
