"""What the exact shortcuts gain over the literal forms that the tests compare them with.

Both sides run the same weights on the same random input, in PyTorch on one thread.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch

from cliptell.generation.decoding import SearchOptions, beam_search
from cliptell.models.assembly import build_model
from cliptell.models.base import Captions
from cliptell.models.runtime import TorchRuntime
from cliptell.text.vocabulary import END, MARKERS, PAD, START, Vocabulary
from cliptell.training.presets import preset

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.models import literal

FEATURE_WIDTH, TOKENS, WORDS = 768, 5000, (6, 12)


def random_captions(clips, copies):
    tokens = torch.randint(len(MARKERS), TOKENS, (clips, copies, WORDS[1] + 2))
    ends = torch.randint(WORDS[0] + 1, WORDS[1] + 2, (clips, copies, 1))
    tokens[..., 0] = START
    tokens = tokens.scatter(2, ends, END).masked_fill(torch.arange(WORDS[1] + 2) > ends, PAD)
    return Captions(tokens, torch.ones(clips, copies))


def training_steps(model, features, copies):
    """The forward and backward passes, literal and shortened. Each returns the loss."""
    captions = stored = random_captions(len(features), copies)
    if getattr(model, "syntax", None) is not None:
        states = model.syntax(captions.inputs.flatten(0, 1)).unflatten(0, (-1, copies))
        stored = captions._replace(syntax_states=states)

    def step(loss):
        model.zero_grad()
        loss.backward()
        return loss.item()

    return (
        lambda: step(literal.loss(model, features, captions)),
        lambda: step(model.loss(model.encode(features), stored)),
    )


def searches(model, features, beam):
    """Of one clip, literal and shortened. Each returns the best log-probability."""
    clip, options = features[:1].numpy(), SearchOptions(WORDS[1], length_reward=10)

    def search(stepper):
        return beam_search(stepper, options)[0][0].log_probability

    return (
        lambda: search(literal.Stepper(model, clip, beam)),
        lambda: search(TorchRuntime(model).begin(clip, beam)),
    )


def measure(work, runs):
    result, seconds = work(), []
    for _ in range(runs):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return result, statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", default=["d2", "vadd"])
    parser.add_argument("--clips", type=int, default=16, help="in a training step")
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    print(f"CPU seconds on one thread, median of {args.runs}; {TOKENS:,} tokens\n")
    print("| Preset | Work | Literal | With shortcuts | Gain | Results |\n" + "|---" * 6 + "|")
    words = [f"word{n}" for n in range(len(MARKERS), TOKENS)]
    vocabulary = Vocabulary((*MARKERS, *words), tuple(range(TOKENS)))
    for name in args.presets:
        recipe = preset(name)
        model = build_model(recipe, FEATURE_WIDTH, vocabulary, {}).eval()
        features = torch.randn(args.clips, recipe.encoder.frames, FEATURE_WIDTH)
        copies = recipe.train.captions_per_clip
        step = f"Training step, {args.clips} clips, {args.clips * copies} captions"
        search = f"Search, beam {args.beam}, {WORDS[1]} tokens"
        for label, sides in (
            (step, training_steps(model, features, copies)),
            (search, searches(model, features, args.beam)),
        ):
            (expected, slow), (actual, fast) = (measure(side, args.runs) for side in sides)
            verdict = "equal" if abs(actual - expected) < 1e-4 * abs(expected) else "DIFFERENT"
            print(
                f"| {name} | {label} | {slow:.3f} | {fast:.3f} | {slow / fast:.1f}x | {verdict} |"
            )


if __name__ == "__main__":
    main()
