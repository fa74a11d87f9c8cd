from types import SimpleNamespace

import pytest
import torch

from cliptell.annotations import Example
from cliptell.models.assembly import own_tensors
from cliptell.training.tempering import recurring, temper
from tests.models.networks import network


@pytest.mark.parametrize(("clips", "words", "rest"), [(50, 0.25, 0.5), (450, 0.75, 0.75)])
def test_few_clips_keep_least_of_which_words_are_likely(clips, words, rest):
    model = network({"architecture": "vadd", "hint_width": 4, "forecast_width": 8})
    tensors = own_tensors(model)
    inherited = {name: torch.zeros_like(tensor).numpy() for name, tensor in tensors.items()}
    inherited["output.bias"] = inherited["output.bias"][:-1]  # the last token is new
    for tensor in tensors.values():
        tensor.fill_(1)

    temper(model, SimpleNamespace(weights=inherited), clips, parent_clips=150)
    assert model.output.bias.tolist() == [words] * len(inherited["output.bias"]) + [1]
    assert model.forecaster.hidden.weight.unique().tolist() == [words]
    assert {tensor.min().item() for tensor in tensors.values()} == {words, rest}


def test_a_word_recurs_when_it_is_usual_for_two_clips():
    captions = [
        ("A quokka eats.", "The quokka nibles."),
        ("A quokka hops.", "An animal hops."),
        ("A numbat digs.",),
        ("A rat nibles.", "A rat eats.", "A mouse eats."),
    ]
    examples = [Example(str(n), str(n), each) for n, each in enumerate(captions)]
    assert recurring({"quokka", "numbat", "nibles"}, examples) == ["quokka"]
