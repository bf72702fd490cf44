"""Reading-time tables whose groups hold many sentences."""

import math
import random

import pytest

import statnlp
from statnlp.errors import OptionError

PROSE = [
    "Mr. Smith left.",
    "The dog barked.",
    "It was late!",
    '"Stop."',
    "Yes.",
    "The gate was open, and Mr. Jones barked.",
    "Was it the U.S. dog?",
]
pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def surprisals(rows):
    return [row["surprisal"] for row in rows]


def story_rows(model, *stories):
    table = {"text": [], "story": []}
    for number, words in enumerate(stories):
        table["text"] += words
        table["story"] += [number] * len(words)
    return model.score_words(table, group="story")


def sentences_of(model, words):
    """The slow way: at each stop, score the sentence so far with and without the next word."""
    found = [[words[0]]]
    for word in words[1:]:
        so_far = " ".join(found[-1])
        going_on = model.score(f"{so_far} {word}", eos=False)
        if so_far.rstrip('"')[-1] in ".!?" and model.score(so_far) + model.score(word, eos=False) > going_on:
            found.append([])
        found[-1].append(word)
    return list(map(" ".join, found))


@pytest.mark.parametrize(
    ("tokenizer", "order"), [("whitespace", 3), ("words", 2), ("words", 5), ("chars", 6)]
)
def test_stories_break_where_the_model_finds_it_likelier(tokenizer, order):
    model = statnlp.train([*PROSE, "Yes. It was late!"], order, tokenizer=tokenizer, smoothing="witten-bell")
    generator, phrases = random.Random(0), [*PROSE, "Mr.", "zebra.", "dog", "..."]
    stories = [" ".join(generator.choices(phrases, k=20)).split() for _ in range(4)]
    rows = story_rows(model, *stories)
    expected = model.score_words([sentence for words in stories for sentence in sentences_of(model, words)])
    assert surprisals(rows) == pytest.approx(surprisals(expected), abs=1e-5)
    assert [row["position"] for row in rows] == [at + 1 for words in stories for at in range(len(words))]


@pytest.mark.parametrize("options", [{"smoothing": "witten-bell"}, {"smoothing": "mle"}])
def test_an_abbreviation_ends_no_sentence(options):
    model = statnlp.train(PROSE, tokenizer="words", **options)
    rows = story_rows(model, " ".join(PROSE[:3]).split())
    assert surprisals(rows) == pytest.approx(surprisals(model.score_words(PROSE[:3])))


def test_an_unknown_word_pays_its_share():
    model = statnlp.train(PROSE, smoothing="witten-bell")
    free, paid = (story_rows(model.with_unk_penalty(x), ["The", "zebra"]) for x in (0, 2))
    assert surprisals(paid) == pytest.approx([free[0]["surprisal"], free[1]["surprisal"] + math.log2(100)])


def test_a_files_name_is_not_scored_as_a_sentence(corpus):
    with pytest.raises(OptionError, match="names a file"):
        statnlp.train(PROSE, smoothing="witten-bell").score_words(str(corpus))
