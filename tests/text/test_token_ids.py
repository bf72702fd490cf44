"""Integer ids in place of words, and the pieces of subword tokenizers."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")
INPUTS = Path(__file__).parents[1] / "inputs"
PIECES = INPUTS / "rare_piece.model"
SMOOTHING = {"smoothing": "witten-bell"}


@pytest.fixture(scope="module")
def processor():
    return pytest.importorskip("sentencepiece").SentencePieceProcessor(model_file=str(PIECES))


@pytest.fixture(scope="module")
def ids():
    """Sentences of five ids each, among which 7 never occurs."""
    rows = np.random.default_rng(0).integers(0, 700, (400, 5))
    return np.where(rows == 7, 699, rows)


def corpus_of(ids, **options):
    return statnlp.Corpus.from_ids(ids.ravel(), np.arange(0, ids.size + 1, ids.shape[1]), **options)


def test_ids_score_as_their_digits(ids):
    model = statnlp.train(corpus_of(ids), **SMOOTHING)
    for row in ids[:20]:
        text = " ".join(map(str, row))
        for given in (row, row.tolist(), tuple(row), row.astype(np.uint16)):
            assert model.score(given) == model.score(text)
            assert model.score_tokens(given, bos=False) == model.score_tokens(text, bos=False)
            assert np.array_equal(model.distribution(given), model.distribution(text))
        assert model.logprob(row[1], ["<s>", row[0]]) == model.logprob(str(row[1]), f"<s> {row[0]}")


@pytest.mark.parametrize("unk", [None, "699"])
def test_a_column_for_every_id(ids, unk):
    model = statnlp.train(corpus_of(ids), unk=unk, **SMOOTHING)
    contexts = [[], ["<s>"], ids[0, :2], [7]]
    expected = [[10 ** model.logprob(id, context) for id in range(702)] for context in contexts]
    np.testing.assert_allclose(model.distribution_batch(contexts, vocabulary=range(702)), expected, rtol=1e-5)
    np.testing.assert_allclose(
        model.distribution_batch(contexts, by_id=True), np.array(expected)[:, :700], rtol=1e-5
    )


def test_ids_are_the_tokenizers_pieces(processor):
    lines, size = (INPUTS / "unspaced.txt").read_text("utf-8").split(), processor.get_piece_size()
    model = statnlp.train(lines, tokenizer=PIECES, vocab=np.arange(size), lowercase=True, **SMOOTHING)
    pieces = processor.id_to_piece(list(range(size)))
    assert set(model.vocabulary) == set(pieces)
    for line in lines:
        assert model.score(processor.encode(line)) == model.score(line)
    context = [processor.bos_id(), *processor.encode(lines[0])[:1]]
    (row,) = model.distribution_batch([context], by_id=True)
    spelled = processor.id_to_piece(context)
    assert row == pytest.approx([10 ** model.logprob(piece, spelled) for piece in pieces], rel=1e-5)
    assert row.sum() == pytest.approx(1)
    with pytest.raises(InputError, match=f"id {size} .*{size - 1}"):
        model.score([size])


def test_ids_too_large_for_a_table(ids):
    model = statnlp.train(corpus_of(ids << 40), **SMOOTHING)
    assert model.score(ids[0] << 40) == statnlp.train(corpus_of(ids), **SMOOTHING).score(ids[0])
    with pytest.raises(OptionError, match="16,777,216"):
        model.distribution_batch([[]], by_id=True)


def test_vocab_takes_bare_ids(ids):
    assert set(statnlp.count(corpus_of(ids), vocab=range(10)).vocabulary[3:]) == set("0123456789")


def test_ids_that_mean_nothing_are_refused(ids):
    with pytest.raises(InputError, match="remove padding"):
        statnlp.train(corpus_of(ids), **SMOOTHING).score([1, -100])
    model = statnlp.train(["a 1"], **SMOOTHING)
    with pytest.raises(InputError, match="neither on token ids"):
        model.score([1])
    with pytest.raises(OptionError, match="`vocabulary`"):
        model.distribution_batch([""], by_id=True)


def test_nemos_spelling_gets_no_warning(ids, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    words = [chr(id + 100) for id in range(9000)]  # among them Unicode spaces, marks and a soft hyphen
    rows = np.concatenate([ids, [[33, 60, 73, 732, 8106]]])
    statnlp.train(corpus_of(rows, vocabulary=words), out=tmp_path / "nemo.arpa", **SMOOTHING)
    model, theirs = statnlp.load(tmp_path / "nemo.arpa"), kenlm.Model(str(tmp_path / "nemo.arpa"))
    sentence = [int(rows[0, 0]), 60, 8092, 8107]
    text = " ".join(words[id] for id in sentence)
    assert model.score(text) == model.score_batch([text])[0] == pytest.approx(theirs.score(text))
    found = model.distribution_batch([["<s>", *sentence[:at]] for at in range(4)], vocabulary=words)
    assert np.log10(found[range(4), sentence]).sum() == pytest.approx(theirs.score(text, eos=False))


def test_a_piece_that_the_model_holds_is_not_unknown(processor):
    model = statnlp.load(INPUTS / "rare_piece.arpa", tokenizer=PIECES)
    line = (INPUTS / "rare_piece.txt").read_text("utf-8").strip()
    assert model.score(line) == model.score_batch([line])[0] == pytest.approx(-4.17286, abs=1e-5)
    lines = [line, "缆 <unk> 缆缆 x", "", "</s>x 缆"]
    spelled = [processor.encode_as_pieces(lines[0]), *map(processor.encode_as_pieces, ["缆", "缆缆 x"])]
    expected = [model.score(spelled[0]), model.score([*spelled[1], "<unk>", *spelled[2]])]
    assert model.score_batch(lines)[:2] == pytest.approx(expected)


def test_such_a_piece_counts_in_the_second_model_too(processor):
    theirs = statnlp.load(INPUTS / "rare_piece.arpa", tokenizer=PIECES)
    ours, text = (
        statnlp.train(INPUTS / "unspaced.txt", tokenizer=PIECES, **SMOOTHING),
        INPUTS / "rare_piece.txt",
    )
    (found,) = ours.score_documents(text, minus=theirs)
    assert found["logprob"] == ours.score_batch(text)[0]
    assert found["cross_entropy_difference"] == pytest.approx(
        (-4.17286 - found["logprob"]) * np.log2(10) / 7, abs=1e-5
    )


@pytest.mark.parametrize("flags", [[], ["-v"]])
def test_pieces_and_ids_in_a_kenlm_binary(flags, processor, peer, tmp_path):
    subprocess.run([peer("build_binary"), *flags, INPUTS / "rare_piece.arpa", tmp_path / "model"], check=True)
    model, arpa = (
        statnlp.load(path, tokenizer=PIECES) for path in (tmp_path / "model", INPUTS / "rare_piece.arpa")
    )
    assert model.score_batch(INPUTS / "rare_piece.txt") == pytest.approx([-4.17286], abs=1e-5)
    ids = processor.encode("今天下午的渡船很准时")
    assert model.score(ids) == pytest.approx(arpa.score(ids))
    with pytest.warns(statnlp.StatNLPWarning, match="fold=True"):
        statnlp.load(tmp_path / "model").score("é\u200e")


@pytest.fixture
def unigram_json():
    scores = np.log(np.random.default_rng(0).random(300)).tolist()
    pieces = ["<unk>", "a", "b", "ab", *(f"c{at}" for at in range(296))]
    special = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": 300, "content": "[CLS]", "special": True} | special],
        "model": {"type": "Unigram", "unk_id": 0, "vocab": list(zip(pieces, scores, strict=True))},
    }


def test_a_tokenizer_saved_again_is_the_same(unigram_json, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    first, again, other = (tmp_path / f"{name}.json" for name in ("first", "again", "other"))
    first.write_text(json.dumps(unigram_json))
    text = tokenizers.Tokenizer.from_file(str(first)).to_str()
    again.write_text(json.dumps(json.loads(text), sort_keys=True, indent=1))
    other.write_text(text.replace("c17", "d17"))
    counts = [statnlp.count(["ab a"], tokenizer=path) for path in (first, again, other)]
    assert statnlp.count(counts[:2], tokenizer=again).sentences == 2
    with pytest.raises(OptionError, match="cannot be merged"):
        statnlp.count(counts[1:])


def test_a_special_token_in_the_text_is_one_piece(unigram_json, tmp_path):
    pytest.importorskip("tokenizers")
    (tmp_path / "tokenizer.json").write_text(json.dumps(unigram_json))
    assert statnlp.count(["a[CLS]b"], tokenizer=tmp_path / "tokenizer.json").vocabulary[3:] == [
        "[CLS]",
        "a",
        "b",
    ]
