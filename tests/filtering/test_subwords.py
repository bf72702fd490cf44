"""Subword tokenizers, against their own libraries."""

import io
import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.errors import FormatError, OptionError, StatNLPWarning

sentencepiece = pytest.importorskip("sentencepiece")
tokenizers = pytest.importorskip("tokenizers")

pytestmark = pytest.mark.filterwarnings("ignore:.*discount")
FORMATS = Path(__file__).parents[1] / "formats" / "v1"


def train_sentencepiece(lines, size):
    content = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=content, vocab_size=size, num_threads=1, minloglevel=2
    )
    return content.getvalue()


def train_bpe(lines, merge_count=25):
    """A tokenizer.json without a pre-tokenizer, so its pieces hold spaces. tokenizers 1.0 has no trainers."""
    rows = [list(line) for line in lines]
    pieces, merges = ["[UNK]", "<s>", "</s>", *sorted(set("".join(lines)))], []
    for _ in range(merge_count):
        pairs = [pair for row in rows for pair in zip(row, row[1:], strict=False)]  # noqa: RUF007
        merges.append(best := max(sorted(set(pairs)), key=pairs.count))
        pieces.append("".join(best))
        joined = (
            "|".join(["", *row, ""]).replace("|{}|{}|".format(*best), f"|{pieces[-1]}|") for row in rows
        )
        rows = [row.split("|")[1:-1] for row in joined]
    vocabulary = {piece: at for at, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, unk_token="[UNK]"))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.decoder = tokenizers.decoders.Fuse()
    return tokenizer


@pytest.fixture(scope="module", params=["sentencepiece", "tokenizer.json"])
def subwords(request, sentences, tmp_path_factory):
    """The file, and functions that give a line's ids and an id's piece."""
    path = tmp_path_factory.mktemp("subwords") / "tokenizer"
    if request.param == "sentencepiece":
        path.write_bytes(train_sentencepiece(sentences(), 40))
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
        return path, processor.encode, processor.id_to_piece
    tokenizer = train_bpe(sentences(40))
    path.write_text(tokenizer.to_str(), encoding="utf-8")
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return (
        path,
        lambda line: tokenizer.encode(line).ids,
        lambda id: tokenizer.id_to_token(id).replace(" ", "␠").replace("[UNK]", "<unk>"),
    )


def pieces_of(subwords, line):
    return list(map(subwords[2], subwords[1](line)))


def words_of(model, line):
    return [token.word for token in model.score_tokens(line)]


def test_the_model_is_that_of_the_librarys_pieces(subwords, sentences):
    lines, unseen = [*sentences(1200), "w1 ß w2"], [*sentences(30, seed=4), "", "w3 é"]
    model = statnlp.train(lines, order=4, tokenizer=subwords[0])
    expected = statnlp.train([pieces_of(subwords, line) for line in lines], order=4)
    assert model.vocabulary == expected.vocabulary and model.ngram_counts == expected.ngram_counts
    scores = expected.score_batch([pieces_of(subwords, line) for line in unseen])
    np.testing.assert_array_equal(model.score_batch(unseen), scores)
    assert [model.score(line) for line in unseen] == scores.tolist()
    assert model.score_tokens("w3 é")[-2].oov


def test_markers_and_lines_come_before_the_tokenizer(subwords, corpus):
    model = statnlp.train(corpus, tokenizer=subwords[0])
    left, right = pieces_of(subwords, "w1 w2"), pieces_of(subwords, "w3")
    assert words_of(model, "<s> w1 w2 <unk>\tw3 </s>") == [*left, "<unk>", *right, "</s>"]
    assert words_of(model, "w1 w2\r\n \rw3") == [*left, "</s>", *right, "</s>"]
    assert model.score(" \t") == model.score("<s> </s>") == model.score("")
    assert words_of(model, "<s>w3")[0] != "<s>" and model.score("<s>w3") < model.score("w3")
    with pytest.warns(StatNLPWarning, match="inside a sentence"):
        assert model.score("w1 </s> w3") == model.score("w1 <unk> w3")


def test_files_hold_their_tokenizer(cli, subwords, corpus, tmp_path):
    (copy := tmp_path / "copy").write_bytes(subwords[0].read_bytes())
    model = statnlp.train(corpus, tokenizer=subwords[0], out=tmp_path / "direct.slm")
    cli("count", corpus, "--tokenizer", copy, "--out", "counts")
    copy.unlink()
    cli("train", "counts", "--out", "model.slm")
    assert (tmp_path / "model.slm").read_bytes() == (tmp_path / "direct.slm").read_bytes()
    row = cli("score", "model.slm", "-", stdin="w1 w22").stdout.split()
    assert float(row[0]) == pytest.approx(model.score(pieces_of(subwords, "w1 w22")), abs=1e-6)
    statnlp.load(tmp_path / "model.slm", tokenizer=subwords[0], verify=True)
    with pytest.raises(OptionError, match="stored"):
        statnlp.load(tmp_path / "model.slm", tokenizer="words")
    content = bytearray((tmp_path / "model.slm").read_bytes())
    content[content.index(model._data.tokenizer.content) + 20] ^= 1
    (tmp_path / "damaged.slm").write_bytes(content)
    with pytest.raises(FormatError, match="damaged"):
        statnlp.load(tmp_path / "damaged.slm")


def test_arpa_finds_the_file_again(subwords, corpus, tmp_path):
    model = statnlp.train(corpus, tokenizer=subwords[0], out=tmp_path / "model.arpa")
    for tokenizer in (None, subwords[0]):
        assert statnlp.load(tmp_path / "model.arpa", tokenizer=tokenizer).score("w1 w22") == model.score(
            "w1 w22"
        )


def test_a_model_goes_to_another_process(subwords, corpus):
    model = statnlp.train(corpus, tokenizer=subwords[0])
    assert pickle.loads(pickle.dumps(model._data.tokenizer)) == model._data.tokenizer
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model.score, "w1 w22").result() == model.score("w1 w22")


def test_the_tokenizers_ids_give_the_same_model_and_scores(subwords, sentences, tmp_path):
    lines = sentences()
    encoded = [[1, *subwords[1](line), 2] if at % 2 else subwords[1](line) for at, line in enumerate(lines)]
    ids = statnlp.Corpus.from_ids(np.concatenate(encoded), np.cumsum([0, *map(len, encoded)]))
    model = statnlp.train(ids, tokenizer=subwords[0], out=tmp_path / "ids.slm")
    statnlp.train(lines, tokenizer=subwords[0], out=tmp_path / "text.slm")
    assert (tmp_path / "ids.slm").read_bytes() == (tmp_path / "text.slm").read_bytes()
    assert model.evaluate(ids) == model.evaluate(lines)


def test_generated_text_is_decoded(subwords):
    model = statnlp.train(["w12 w3 w45 <unk> w6"] * 50, order=8, tokenizer=subwords[0])
    assert model.generate(1, prompt="w12 w3 w45 <unk>", top_k=1, seed=0) == ["w12 w3 w45 <unk> w6"]


def test_a_classifier_holds_its_tokenizer(cli, subwords, tmp_path):
    (copy := tmp_path / "copy").write_bytes(subwords[0].read_bytes())
    records = [{"text": "w1 w11", "label": "one"}, {"text": "w7 w77", "label": "seven"}] * 3
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    cli("classify", "train", "a.jsonl", "--tokenizer", copy, "--out", "model")
    copy.unlink()
    assert "seven" in cli("classify", "predict", "model", "-", stdin="w777").stdout


def test_a_tokenizer_json_is_compared_by_content_and_never_truncates(sentences, corpus, tmp_path):
    settings = json.loads(train_bpe(sentences(40)).to_str())
    (tmp_path / "a.json").write_text(json.dumps(settings))
    settings["truncation"] = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    settings["model"]["dropout"] = 0.5
    (tmp_path / "b.json").write_text(json.dumps(settings, indent=2), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "c.json").write_text(train_bpe(sentences(40), 3).to_str(), encoding="utf-8")
    a, b, c = (statnlp.count(corpus, tokenizer=tmp_path / f"{name}.json") for name in "abc")
    assert statnlp.count([a, b]).tokens == 2 * a.tokens
    with pytest.raises(OptionError, match="merged"):
        statnlp.count([a, c])


@pytest.mark.parametrize("content", [b"", b"<unk>\t0\n", b"[]", b'{"model_max_length": 512}', b'{"model": {'])
def test_a_wrong_file_is_named(corpus, tmp_path, content):
    (tmp_path / "wrong").write_bytes(content)
    with pytest.raises(FormatError, match=r"wrong .*SentencePiece"):
        statnlp.train(corpus, tokenizer=tmp_path / "wrong")


def test_a_saved_model_still_opens():
    model = statnlp.load(FORMATS / "subword.slm", verify=True)
    assert words_of(model, "ab ac") == ["ab", "␠", "a", "<unk>", "</s>"]
