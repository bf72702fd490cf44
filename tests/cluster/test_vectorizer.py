import pickle
import random
import re
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from statnlp._text.tokenizer import Tokenizer
from statnlp.cluster import Vectorizer
from statnlp.errors import InputError, OptionError

EVERYTHING = {"stop_words": None, "min_df": 1, "max_df": 1.0}


def random_texts(alphabet, count=300):
    generator = random.Random(0)
    return ["".join(generator.choices(alphabet, k=generator.randrange(400))) for _ in range(count)]


def bags_of(vectorizer, matrix):
    return [{vectorizer.words_[j]: n for j, n in zip(row.indices, row.data, strict=True)} for row in matrix]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "options",
    [EVERYTHING, {"stop_words": ["ab", "c"], "min_df": 3, "max_df": 0.4}, {**EVERYTHING, "lowercase": False}],
)
def test_matches_scikit_learn(tune, threads, options):
    tune(document_batch_characters=2000)
    texts = random_texts("abcdefABZ19éÉж  \n\r\t.,'<>\0")
    ours, theirs = Vectorizer(threads=threads, **options), CountVectorizer(token_pattern=r"\w+", **options)
    matrix = ours.fit_transform(iter(texts[:200]))
    assert (matrix != theirs.fit_transform(texts[:200])).nnz == 0
    assert matrix.has_canonical_format
    assert ours.vocabulary_ == theirs.vocabulary_
    assert (ours.transform(texts) != theirs.transform(texts)).nnz == 0
    assert (pickle.loads(pickle.dumps(ours)).transform(texts) != theirs.transform(texts)).nnz == 0


def test_tf_idf_matches_scikit_learn():
    texts = [*random_texts("abc "), ""]
    theirs = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True).fit_transform(texts)
    ours = Vectorizer(tfidf=True, **EVERYTHING)
    np.testing.assert_allclose(ours.fit_transform(texts).toarray(), theirs.toarray())
    np.testing.assert_allclose(ours.transform(texts).toarray(), theirs.toarray())


@pytest.mark.parametrize("name", ["words", "whitespace", "chars"])
def test_counts_what_the_tokenizer_gives(name):
    texts = random_texts([chr(code) for code in range(1, 128)]) + random_texts(
        "aÉe\u0301 \u00a0“”_\nक\u093f", 50
    )
    tokenizer, vectorizer = Tokenizer(name, True, fold=True), Vectorizer(tokenizer=name, **EVERYTHING)
    expected = [Counter(map(bytes.decode, tokenizer.rewrite(text.encode()).split())) for text in texts]
    if name == "words":
        expected = [{word: n for word, n in bag.items() if re.search(r"[^\W_]", word)} for bag in expected]
    assert bags_of(vectorizer, vectorizer.fit_transform(texts)) == expected


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["The fox didn't run.", "A fox!"], ["fox", "run"]),
        (["to be", "or not", "to be", "question"], ["be", "not", "or", "question", "to"]),
        (["same words"] * 150, ["same", "words"]),
        ([f"w{number:03}" for number in range(150)], [f"w{number:03}" for number in range(150)]),
        ([f"all rare{n} x{n % 3} y{n % 2}" for n in range(150)], ["x0", "x1", "x2", "y0", "y1"]),
        (["a b", "b a", "c d", "d c"], list("abcd")),
    ],
)
def test_defaults_filter_but_never_empty_the_documents(texts, words):
    assert Vectorizer().fit(texts).words_ == words


def test_a_path_is_read(tmp_path):
    (tmp_path / "a.txt").write_text("red fox\n\nred\n")
    assert Vectorizer().fit_transform(tmp_path / "a.txt").toarray().tolist() == [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a", 7], {}, "document 2 is 7"),
        (["a", "b\ud800"], {}, "document 2 holds half of a surrogate"),
        (["a", "b" * (2**20 + 1)], {}, "document 2 has a word longer"),
        ([], {}, "no documents"),
        (["", "?!"], {}, "hold no words"),
        (["red", "fox"], {"min_df": 2}, "min_df"),
    ],
)
def test_bad_documents(texts, options, message):
    with pytest.raises(InputError, match=message):
        Vectorizer(**options).fit(texts)


@pytest.mark.parametrize(
    "options",
    [
        {"min_df": -1},
        {"max_df": 1.5},
        {"stop_words": "french"},
        {"tokenizer": "x"},
        {"ngram_range": (2, 1)},
        {"ngram_range": 2},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        Vectorizer(**options).fit(["a"])


@pytest.mark.parametrize("lengths", [(1, 2), (2, 2), (2, 5)])
@pytest.mark.parametrize("options", [EVERYTHING, {"stop_words": ["ab", "c"], "min_df": 2, "max_df": 0.4}])
def test_word_ngrams_match_scikit_learn(tune, lengths, options):
    tune(document_batch_characters=2000)
    texts = random_texts([*"abcé  \n.,", "d" * 13], 90)
    ours = Vectorizer(ngram_range=lengths, threads=3, **options)
    theirs = CountVectorizer(ngram_range=lengths, token_pattern=r"\w+", **options)
    assert (ours.fit_transform(iter(texts[:60])) != theirs.fit_transform(texts[:60])).nnz == 0
    assert ours.vocabulary_ == theirs.vocabulary_
    assert (pickle.loads(pickle.dumps(ours)).transform(texts) != theirs.transform(texts)).nnz == 0


def test_character_ngrams_match_scikit_learn():
    texts = [" ".join(text.split()) for text in random_texts("aB.牛奶น้ำ😀 ", 60)]
    ours = Vectorizer(tokenizer="chars", ngram_range=(1, 4), **EVERYTHING)
    theirs = CountVectorizer(analyzer="char", ngram_range=(1, 4))
    marked = [text.replace(" ", "▁") for text in texts]
    assert (ours.fit_transform(texts[:40]) != theirs.fit_transform(marked[:40])).nnz == 0
    assert ours.vocabulary_ == theirs.vocabulary_
    assert (ours.transform(texts) != theirs.transform(marked)).nnz == 0


def test_more_columns_than_two_levels_of_bits_cover():
    words = [f"{number:020}" for number in range(270_000)]
    shuffled = random.Random(0).sample(words, len(words))
    vectorizer = Vectorizer(**EVERYTHING)
    matrix = vectorizer.fit_transform([" ".join(shuffled), f"{words[-1]} {words[3]} {words[-1]}"])
    assert vectorizer.words_ == words
    assert (matrix[1].indices.tolist(), matrix[1].data.tolist()) == ([3, 269_999], [1, 2])


def test_automatic_stop_words_give_way_in_ngrams():
    assert Vectorizer(ngram_range=(2, 2)).fit(["to be or", "not to be"]).words_ == [
        "be or",
        "not to",
        "to be",
    ]


def test_emoji_are_words_and_other_symbols_are_not():
    assert Vectorizer().fit(["ok😀😀 ❤ → © $ … _"]).words_ == ["ok", "❤", "😀"]
