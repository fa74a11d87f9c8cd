"""SmolVLM2-256M by itself and at its best, to grade beside d2-vl.

    python benchmarks/prior_alone.py CLIP... > prior.jsonl

It sees the middle frame, with no tokens merged, and searches with a beam of three.
"""

import json
import sys

from peers import MOST_TOKENS, PRIOR, frames_of

from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior


def main():
    prior = Prior(PRIOR.source, ModelOptions())
    for path in sys.argv[1:]:
        prompt = prior.prompt(prior.see(frames_of(path, 1)[0]), PRIOR.question)
        reading = prior.read(prompt, MOST_TOKENS)
        (answers,) = prior.write([reading], prior.ends_sentence, MOST_TOKENS, beam=3)
        caption = prior.decode(answers[0].tokens).strip()
        print(json.dumps({"file": path, "caption": caption}), flush=True)


if __name__ == "__main__":
    main()
