"""What SmolVLM2-256M says by itself, to grade beside d2-vl: the middle frame, greedy, in float32.

python benchmarks/prior_alone.py CLIP... > prior.jsonl
"""

import json
import sys

import numpy as np
from peers import MOST_TOKENS, PRIOR, middle_frame

from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior


def main():
    prior = Prior(PRIOR.source, ModelOptions(runtime="torch"))
    for path in sys.argv[1:]:
        prompt = prior.prompt(prior.see(np.array(middle_frame(path))), PRIOR.question)
        (answers,) = prior.write([prompt], prior.ends_sentence, MOST_TOKENS)
        print(json.dumps({"file": path, "caption": prior.decode(answers[0].tokens).strip()}))


if __name__ == "__main__":
    main()
