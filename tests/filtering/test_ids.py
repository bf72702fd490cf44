"""`Corpus.from_ids`, against the same tokens as text."""

import numpy as np
import pytest

import statnlp
from statnlp._text.corpus import as_source
from statnlp._text.files import Splitting
from statnlp._text.tokenizer import Tokenizer
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*(discount|inside a sentence)")


def random_ids(dtype=np.int64, scale=1, seed=0):
    generator = np.random.default_rng(seed)
    offsets = np.cumsum([0, 0, 900, *generator.integers(0, 12, 400), 0])
    return (generator.zipf(1.4, offsets[-1]) % 100 * scale).astype(dtype), offsets


def as_lines(ids, offsets, word=str):
    return [" ".join(map(word, sentence)) for sentence in np.split(ids, offsets[1:-1])]


def file_of(made, tmp_path):
    made.save(tmp_path / "saved")
    return (tmp_path / "saved").read_bytes()


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("<u2", 600), (">i4", 1), ("i8", 10**15), ("u8", 1)])
def test_an_id_is_the_word_that_spells_it(tmp_path, dtype, scale):
    ids, offsets = random_ids(dtype, scale)
    corpus, lines = statnlp.Corpus.from_ids(ids, offsets), as_lines(ids, offsets)
    for options in ({}, {"min_count": 9}, {"unk": "0"}):
        for make in (statnlp.train, statnlp.count):
            assert file_of(make(corpus, **options), tmp_path) == file_of(make(lines, **options), tmp_path)
    model = statnlp.train(lines[2:30])
    np.testing.assert_array_equal(model.score_batch(corpus), model.score_batch(lines))
    assert model.evaluate(corpus) == model.evaluate(lines) and model.evaluate(corpus).oovs
    minus = statnlp.train(corpus)
    assert (model.score_documents(corpus, minus=minus) == model.score_documents(lines, minus=minus)).all()
    spelled = b"".join(block.lines(Tokenizer()).text for block in as_source(corpus).blocks(Splitting(200)))
    assert [line.strip() for line in spelled.decode().splitlines()] == lines


@pytest.mark.parametrize("block_rows", [1, 7, 1 << 17])
def test_a_vocabulary_names_the_ids_wherever_blocks_are_cut(tune, tmp_path, block_rows):
    vocabulary = ["é", "a", "<s>", "</s>", "<unk>", "a", *(f"w{id}" for id in range(6, 100))]
    ids, offsets = random_ids()
    expected = file_of(statnlp.count(as_lines(ids, offsets, vocabulary.__getitem__)), tmp_path)
    tune(task_rows=block_rows)
    corpus = statnlp.Corpus.from_ids(ids, offsets, vocabulary=vocabulary)
    assert file_of(statnlp.count(corpus), tmp_path) == expected


@pytest.mark.filterwarnings("error:.*inside a sentence")
@pytest.mark.parametrize("block_rows", [1, 3, 7, 1 << 17])
def test_markers_divide_a_packed_stream_as_they_do_text(tune, tmp_path, block_rows):
    vocabulary = ["a", "b", "c", "unseen", "</s>", "<s>"]
    generator = np.random.default_rng(0)
    framed = [[5, *generator.integers(0, 3, size), 4] for size in generator.integers(0, 6, 300)]
    ids, offsets = np.concatenate(framed), np.cumsum([0, *map(len, framed)])[[0, 0, 1, 5, 5, 280, 300]]
    lines = as_lines(ids, offsets, vocabulary.__getitem__)
    model = statnlp.train(lines, smoothing="witten-bell")
    tune(task_rows=block_rows)
    corpus = statnlp.Corpus.from_ids(ids, offsets, vocabulary=vocabulary)
    assert file_of(statnlp.train(corpus, smoothing="witten-bell"), tmp_path) == file_of(model, tmp_path)
    spelled = next(as_source(corpus).blocks(Splitting())).lines(Tokenizer())
    assert spelled.item_ends.tolist() == [1, 2, 6, 7, 282, 302] and spelled.text.count(b"\n") == 302

    ids = np.where(ids == 2, 3, ids)
    corpus = statnlp.Corpus.from_ids(ids, offsets, vocabulary=vocabulary)
    lines = as_lines(ids, offsets, vocabulary.__getitem__)
    np.testing.assert_array_equal(model.score_batch(corpus), model.score_batch(lines))
    assert model.evaluate(corpus) == model.evaluate(lines)


def test_a_models_own_ids(corpus):
    model = statnlp.train(corpus)
    ids = [model.vocabulary.index(word) for word in ("w0", "w3", "w1")]
    scores = model.score_batch(statnlp.Corpus.from_ids(ids, [0, 2, 3], vocabulary=model.vocabulary))
    assert scores.tolist() == [model.score("w0 w3"), model.score("w1")]


@pytest.mark.parametrize(
    ("ids", "offsets", "vocabulary", "error", "message"),
    [
        ([1.5], [0, 1], None, OptionError, "array of integers"),
        ([[1], [2, 3]], [0, 1], None, OptionError, "concatenate"),
        ([1, 2, 3], [0, 2], None, OptionError, "from 0 to len"),
        ([1, 2, 3], [0, 2, 1, 3], None, OptionError, "never fall"),
        ([1, 2, -100], [0, 2, 2, 3], None, InputError, "sentence 3: the id -100"),
        ([0, 2], [0, 2], ["a", "b"], InputError, "the id 2 is not from 0 to 1"),
        ([0], [0, 1], ["a b"], OptionError, "white space"),
        ([0], [0, 1], {"a": 0}, OptionError, "not dict"),
        ([], [0], None, InputError, "no words"),
        ([], [0, 0], None, InputError, "no words"),
    ],
)
def test_bad_arrays_are_refused(ids, offsets, vocabulary, error, message):
    with pytest.raises(error, match=message):
        statnlp.train(statnlp.Corpus.from_ids(ids, offsets, vocabulary=vocabulary))
