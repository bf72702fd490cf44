"""What document models make of unspaced scripts, of labels' spellings, and of copies of a text."""

import csv
import random
import unicodedata
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from reference.topic_samples import sample_texts

from statnlp._cli.main import run
from statnlp.classify import DocumentModel, NaiveBayes, Vectorizer
from statnlp.cluster import KMeans, MultinomialMixture, agreement
from statnlp.errors import FormatError, OptionError
from statnlp.evaluation import evaluate_classifier

FORMATS = Path(__file__).parents[1] / "formats"
MEALS = {"面条非常好吃": "good", "饺子真好吃啊": "good", "送餐速度太慢了": "bad", "上菜实在太慢": "bad"}


def features(text, **options):
    vectorizer = Vectorizer(stop_words=options.pop("stop_words", None), **options)
    row = vectorizer.fit_transform([text])
    assert (vectorizer.transform([text]) != row).nnz == 0
    return dict(zip(vectorizer.words_, row.toarray()[0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("喝牛奶。OK了", "喝 牛 奶 喝牛 牛奶 ok 了"),
        ("すしを", "す し を すし しを"),
        ("น้ำดี", "น้ ำ ดี น้ำ ำดี"),
        ("café 한국어 𠮷野", "café 한국어 𠮷 野 𠮷野"),
    ],
)
def test_unspaced_runs_become_characters_and_pairs(text, expected):
    assert features(text) == Counter(expected.split())


def test_random_mixtures_of_scripts_match_the_rule():
    generator = random.Random(0)
    runs = [["好", "吃", "𠮷", "す", "ก", "กั้", "ក"], ["a", "é", "я", "7", "한"]]
    for _ in range(30):
        pieces = [generator.choices(runs[at % 2], k=generator.randint(1, 4)) for at in range(8)]
        expected = Counter("".join(piece) for piece in pieces[1::2])
        for piece in pieces[::2]:
            expected.update([*piece, *map("".join, pairwise(piece))])
        text = "".join("".join(piece) + generator.choice(["", " ", "、", "\n"]) for piece in pieces)
        assert features(unicodedata.normalize("NFD", text)) == expected


def test_options_with_unspaced_text():
    assert set(features("牛奶 好", ngram_range=(1, 2))) == {"牛", "奶", "好", "牛 奶", "奶 好"}
    assert set(features("牛奶 好喝", tokenizer="whitespace")) == {"牛奶", "好喝"}
    assert set(features("我们的书", stop_words=["我们的", "的"])) == {"我", "们", "书", "的书"}


def test_stored_models_split_as_they_were_trained(tmp_path):
    DocumentModel.load(FORMATS / "v2" / "phrases.sdm").save(tmp_path / "again.sdm")
    for path in (FORMATS / "v2" / "phrases.sdm", tmp_path / "again.sdm"):
        with pytest.warns(UserWarning, match="no word is known"):
            assert DocumentModel.load(path).assign(["上菜实在太慢", "米饭也好吃"]).labels == ["bad", None]
    DocumentModel(NaiveBayes()).fit(list(MEALS), list(MEALS.values())).save(tmp_path / "new.sdm")
    for path in (FORMATS / "v3" / "unspaced.sdm", tmp_path / "new.sdm"):
        assert DocumentModel.load(path).assign(["今天又太慢", "米饭也好吃"]).labels == ["bad", "good"]


def test_damage_is_found_on_loading_unless_declined(tmp_path):
    data = (FORMATS / "v3" / "unspaced.sdm").read_bytes()
    (tmp_path / "a.sdm").write_bytes(data.replace("饺".encode(), "饼".encode()))
    with pytest.raises(FormatError, match="damaged"):
        DocumentModel.load(tmp_path / "a.sdm")
    assert "饼" in DocumentModel.load(tmp_path / "a.sdm", verify=False).vectorizer.words_


@pytest.mark.parametrize("name", ["a.xlsx", "a.pkl", "a.csv.gz", "a.arpa"])
def test_a_model_is_not_saved_under_another_formats_name(tmp_path, name):
    with pytest.raises(OptionError, match="sdm"):
        DocumentModel.load(FORMATS / "v3" / "unspaced.sdm").save(tmp_path / name)


@pytest.mark.parametrize(
    ("estimator", "command"),
    [
        (NaiveBayes(), "classify train a.csv --out a.sdm"),
        (KMeans(4, n_init=1), "cluster a.csv -k 4 --n-init 1 --method kmeans --save a.sdm"),
        (MultinomialMixture(4, n_init=1), "cluster a.csv -k 4 --n-init 1 --save a.sdm"),
    ],
)
def test_the_default_features_are_the_commands(tmp_path, monkeypatch, estimator, command):
    monkeypatch.chdir(tmp_path)
    texts, labels = sample_texts()
    texts = [f"not common rare{at} {text}" for at, text in enumerate(texts)]
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    assert run(command.split()) == 0
    ours, theirs = DocumentModel(estimator).fit(texts, labels), DocumentModel.load("a.sdm")
    assert (ours.vectorizer.transform(texts) != theirs.vectorizer.transform(texts)).nnz == 0


@pytest.mark.parametrize("held_as", [list, np.array])
def test_labels_that_differ_in_case_or_outer_spaces_are_one(held_as):
    texts = ["free prize", "free money", "claim prize", "the meeting", "the agenda", "prize money"]
    labels = held_as(["Spam", "spam ", "spam ", "WORK", " work", " "])
    model = DocumentModel(NaiveBayes()).fit(texts, labels)
    assert model.estimator.classes_.tolist() == ["WORK", "spam"]
    assert model.estimator.score(model.vectorizer.transform(texts), labels) == 1
    result = evaluate_classifier(model, texts[::3], held_as(["SPAM", "Work"]))
    assert (result.accuracy, result.classes) == (1, ["WORK", "spam"])
    assert agreement(labels, [0, 0, 0, 1, 1, 1]).nmi == pytest.approx(1)


@pytest.mark.parametrize("how", [{"folds": 5}, {"bootstrap": 5}])
def test_copies_of_a_text_do_not_flatter_a_classifier(how):
    generator = random.Random(0)
    texts, labels = [f"a{at} b{at}" for at in range(100)], generator.choices("xy", k=100)
    copies = [*texts, *map(str.upper, texts), *(f" {text}\n" for text in texts)]
    result = evaluate_classifier(DocumentModel(NaiveBayes()), copies, labels * 3, **how)
    assert result.confusion.trace() / result.confusion.sum() < 0.65


def test_mostly_missing_labels_written_as_na_are_refused(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("text,label\nred,a\nblue,b\nfox,NA\nsea,NA\nsky,NA\n")
    assert run(["classify", "train", str(tmp_path / "a.csv"), "--out", str(tmp_path / "a.sdm")]) == 1
    assert "'NA'" in capsys.readouterr().err


def test_a_records_key_is_no_formula_in_a_table(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "red fox", "=1+1": 2}\n')
    out = tmp_path / "out.csv"
    assert run(["cluster", str(tmp_path / "a.jsonl"), "-k", "1", "--keep-columns", "--out", str(out)]) == 0
    assert out.read_text().startswith("text,'=1+1,cluster")
