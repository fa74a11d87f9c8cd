import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell.annotations import read_annotations
from cliptell.metrics import tokenize, tokens

GOLDEN = [
    ("A man, a plan.", "a man a plan"),
    ("He's sure they can't; I'm not.", "he 's sure they ca n't i 'm not"),
    ("She cannot, but he's gonna", "she can not but he 's gon na"),
    ("the dogs' o'clock rock'n'roll '90s", "the dogs o'clock rock 'n' roll '90s"),
    ("a 3-year-old -- in a t-shirt - waves", "a 3-year-old in a t-shirt waves"),
    ("\"one\" 'two' \u201cthree\u201d don\u2019t", "one two three do n't"),
    ("(a) [b] {c}", "-lrb- a -rrb- -lsb- b -rsb- -lcb- c -rcb-"),
    ("1,000 at 3:30pm for $5.00, 50% of 10.5kg", "1,000 at 3:30 pm for $ 5.00 50 % of 10.5 kg"),
    ("add 1 1/2 cups or \u00bd", "add 1\xa01/2 cups or 1/2"),
    ("Mr. Lee of the U.S. etc. sat. Then", "mr. lee of the u.s. etc. sat then"),
    ("no. 5 said no. five", "no. 5 said no five"),
    ("plan B. The end", "plan b the end"),
    ("plan B. fails", "plan b. fails"),
    ("and/or w/ a/b/c/d", "and/or w / a/b/c / d"),
    ("nice :) :-D ^_^ \U0001f600", "nice :-rrb- :-d ^_^"),
    ("Caf\u00e9 \u4f60\u597d\u3002 90\u00b0", "caf\u00e9 \u4f60\u597d \u3002 90 \u00b0"),
    ("R&B r&b &amp; wow!! so... a.b", "r&b r & b & wow !! so a.b"),
    ("see http://example.com/a?b=c.", "see http://example.com/a?b=c"),
    ("one\ntwo\u2028three\r\nfour ||| five", "one two three four | | | five"),
    ("... ", ""),
    ("", ""),
]


def oracle(sentences):
    module = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer")
    if not shutil.which("java"):
        pytest.skip("the oracle needs Java")
    return module.PTBTokenizer().tokenize({0: [{"caption": text} for text in sentences]})[0]


def disagreements(sentences):
    pairs = zip(sentences, oracle(sentences), strict=True)
    return [(text, wanted) for text, wanted in pairs if " ".join(tokenize(text)) != wanted]


@pytest.mark.parametrize(("text", "expected"), GOLDEN)
def test_golden_sentences(text, expected):
    assert " ".join(tokenize(text)) == expected


def test_agrees_with_pycocoevalcap_on_vatex_and_activitynet(shared):
    sentences = [
        caption
        for name in ("text/vatex_validation.json.gz", "formats/activitynet_captions.json")
        for example in read_annotations(shared / "data" / name)
        for caption in example.captions
    ]
    assert len(sentences) > 30_000
    assert len(disagreements(sentences)) <= len(sentences) // 1000


def test_agrees_with_pycocoevalcap_on_jumbled_fragments():
    words = "man A I b d n t The is cannot Mr etc no U.S com txt caf\u00e9 n't 's 'em \u2019s 1 10"
    marks = ".,'-\"/()!?:;[]<>&@#$%*+=_\\`\u201c\u201d\u2013\u2026\u00bd\u00a3\U0001f600\t"
    fragments = [*words.split() * 3, *marks, *" " * 20, "555", "3.5", "1/2", "--", ":)", ". "]
    rng = random.Random(0)
    sentences = [f"so {''.join(rng.choices(fragments, k=6))} on" for _ in range(4000)]
    assert len(disagreements(sentences)) <= len(sentences) // 1000


@given(st.text(st.characters(), max_size=60))
def test_any_text_gives_tokens_that_a_space_can_join(text):
    assert all(token and " " not in token and "\n" not in token for token in tokenize(text))


@pytest.mark.parametrize("unit", ["a", "a,", "a.", "1-", "<a ", "a@", "'", "www.", ". "])
def test_no_rule_reads_far_ahead(unit, monkeypatch):
    """Bounded work for each token is what keeps the time linear."""
    reaches = []

    class Watched:
        def __init__(self, pattern):
            self.pattern, self.groups = pattern, pattern.groups

        def match(self, text, start, end):
            reaches.append(end - start)
            return self.pattern.match(text, start, end)

    rules = [(Watched(pattern), spell) for pattern, spell in tokens.rules()]
    monkeypatch.setattr(tokens, "rules", lambda: rules)
    text = unit * (1200 // len(unit))
    tokenize(text)
    assert max(reaches) <= 200
    assert len(reaches) <= len(text) * len(rules)
