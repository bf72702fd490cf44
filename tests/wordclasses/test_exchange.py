"""`word_classes`, `statnlp classes` and files of classes."""

import io
import json
import pickle
import random
import subprocess

import numpy as np
import pytest
from reference import classes_and_caches as reference

import statnlp
from statnlp._runtime.container import Container, write_container
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:the text is too (small|short)")


def groups(classes):
    return {frozenset(word for word in classes if classes[word] == c) for c in set(classes.values())}


@pytest.mark.parametrize("seed", range(6))
def test_every_move_is_that_of_the_slow_twin(sentences, seed):
    text, k = [*sentences(30, 25, seed), "w1 w1 w1 <unk> w2 w2"], (1, 2, 3, 5, 8, 17)[seed]
    expected, history = reference.exchange(text, k)
    found = statnlp.word_classes(text, k)
    assert found.k == k and groups(found) == groups(expected)
    np.testing.assert_allclose(found.perplexities, np.exp(np.negative(history)), rtol=1e-10)


def test_counts_beyond_the_table_of_logarithms(sentences, tmp_path):
    text = sentences(30, 25)
    framed = [["<s>", *line.split(), "</s>"] for line in text]
    ngrams = (
        " ".join(line[at : at + n]) for line in framed for n in (1, 2) for at in range(len(line) - n + 1)
    )
    (tmp_path / "large.txt").write_text("".join(f"{ngram}\t{10**9}\n" for ngram in ngrams))
    found = statnlp.word_classes(read_counts=tmp_path / "large.txt", k=4)
    assert found.perplexities[-1] == pytest.approx(np.exp(-reference.log_likelihood(text, dict(found))))
    assert found.perplexities[-1] == pytest.approx(statnlp.word_classes(text, 4).perplexities[-1])


def test_counts_whose_sums_would_overflow_are_refused(tmp_path):
    statnlp.count(["a b c", "a c b", "c a"], 2, out=tmp_path / "small.counts")
    container, output = Container.open(tmp_path / "small.counts"), io.BytesIO()
    arrays = {name: container.array(name, part.dtype) for name, part in container.sections.items()}
    for name, shift in (("1.counts", 0), ("2.counts", 61)):
        arrays[name] = arrays[name].astype(np.uint64) << np.uint64(shift)
    write_container(output, container.kind, container.settings, arrays)
    (tmp_path / "huge.counts").write_bytes(output.getvalue())
    with pytest.raises(InputError, match="add up"):
        statnlp.word_classes(tmp_path / "huge.counts", 2)


def test_classes_depend_only_on_the_bigrams(sentences, tune, tmp_path):
    text = sentences(2000, 500)
    found = statnlp.word_classes(text, 40, threads=1)
    assert list(found.perplexities) == sorted(found.perplexities, reverse=True)
    statnlp.count(text, 4, out=tmp_path / "ngrams.counts")
    tune(task_rows=500)
    for same in (random.Random(0).sample(text, len(text)), tmp_path / "ngrams.counts"):
        assert statnlp.word_classes(same, 40, threads=3) == found == pickle.loads(pickle.dumps(found))


def test_parts_of_speech_are_found():
    parts = [["the", "a"], ["cat", "dog", "cow"], ["sees", "hears", "likes", "bites"], ["me", "us"]]
    generator = random.Random(0)
    found = statnlp.word_classes([" ".join(map(generator.choice, parts)) for _ in range(300)], 4)
    assert {frozenset(found.words(c)) for c in range(4)} == set(map(frozenset, parts))


@pytest.mark.parametrize("k", [0, 4001, 2.5, True, "3"])
def test_a_bad_k_is_refused_before_any_reading(k):
    with pytest.raises(OptionError, match="from 1 to 4,000"):
        statnlp.word_classes("missing.txt", k)


def test_more_classes_than_words():
    with pytest.warns(statnlp.StatNLPWarning, match="3 distinct"):
        assert statnlp.word_classes(["b a b c"], 10) == {"b": 0, "a": 1, "c": 2}


def test_tables_that_pass_the_budget_are_refused(cli, tmp_path):
    (tmp_path / "wide.txt").write_text("".join(f"w{at} w{at + 1}\n" for at in range(5000)))
    assert "--memory" in cli("classes", "wide.txt", "-k", 4000, "-S", "300M", status=1).stderr


def test_the_command(cli, corpus, tmp_path):
    found = statnlp.word_classes(corpus, 5)
    rows = cli("classes", corpus, "-k", 5, "--top", 3, "--out", "classes.tsv").stdout.splitlines()[1:]
    assert [row.split() for row in rows] == [
        [str(c), str(len(found.words(c))), *found.words(c)[:3]] for c in range(5)
    ]
    lines = (tmp_path / "classes.tsv").read_text().splitlines()
    assert sorted(lines) == sorted(f"{word}\t{c}" for word, c in found.items())
    shown = json.loads(cli("classes", "-", "-k", 5, "--json", stdin=corpus.read_text()).stdout)
    assert shown["perplexities"] == list(found.perplexities) and shown["words"] == len(found)
    cli("train", corpus, "--classes", "classes.tsv,9", "--classes", "4", "--cache", "--out", "file.slm")
    assert statnlp.load(tmp_path / "file.slm").settings["classes"] == [5, 9, 4]
    with pytest.raises(OptionError, match="also an input"):
        statnlp.train(corpus, classes=[3, str(tmp_path / "classes.tsv")], out=tmp_path / "classes.tsv")


TEXT = ["the cat , sat", 'a dog ; "ran', "the dog \ufeff", "a cat , 1,5"] * 3
CLASSES = {",": 2, "the": 0, "a": 0, "cat": 1, "dog": 1, ";": 2, "sat": 3, '"ran': 3, "1,5": 3, "\ufeff": 3}
CLEAN = "".join(f"{word}\t{c}\n" for word, c in CLASSES.items())
QUOTED = {word: '"' + word.replace('"', '""') + '"' for word in CLASSES}


@pytest.mark.filterwarnings("error:.*classes.tsv")
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("\t", "  "),
        "Word\tClass\n" + CLEAN + "\t\n",
        "<s>\t7\n</s>\t8\nunseen\t9\n" + CLEAN + CLEAN,
        CLEAN.replace("\t", "\tclass-"),
        "".join(f'{QUOTED[word]}\t"{c}"\n' for word, c in CLASSES.items()),
        *("".join(f"{QUOTED[word]}{mark}{c}\n" for word, c in CLASSES.items()) for mark in (",", ";", ", ")),
        *(CLEAN.replace("\t", mark) for mark in (",", ";", ", ")),
        CLEAN.replace("\t", ",").replace("\n", ",,\n") + ",,\n",
        CLEAN.replace("\t", "\tproper noun "),
        CLEAN.replace("\t", "\tnoun,"),
        CLEAN.replace('"ran', '"""ran"').replace(",\t", '","\t'),
        "\t0\n" + CLEAN,
        ",0\n" + CLEAN.replace("\t", ","),
        "".join(
            f"{word}\t{CLASSES[word]}\t{50 - at}\n"
            for at, word in enumerate(sorted(CLASSES, key=CLASSES.get))
        ),
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    (tmp_path / "classes.tsv").write_bytes(content.encode())
    models = [statnlp.train(TEXT, classes=each) for each in (tmp_path / "classes.tsv", CLASSES)]
    assert models[0].settings["classes"] == [4] and pickle.dumps(models[0]) == pickle.dumps(models[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("the\t0\ncat\n", "line 2.*fields"),
        ("0120\tthe\t3\n", "line 1.*fields"),
        ("the\t0\nthe\t1\n", "line 2.*second class"),
        ("0\tthe\n1\tcat\n", "word first"),
        ("0\tthe\n0\tcat\n", "line 2.*word first"),
        ("the\t9\t0\ncat\t4\t1\n", "line 1.*fields"),
        ("the,9,0\ncat,4,1\n", "no word"),
        ("caf\udce9\t0\n", "line 1.*(?i:UTF-8)"),
        ("\n", "no classes"),
    ],
)
def test_faulty_files(content, message, tmp_path):
    (tmp_path / "classes.tsv").write_text(content, errors="surrogateescape")
    with pytest.raises(InputError, match=message):
        statnlp.train(TEXT, classes=tmp_path / "classes.tsv")


def test_an_unquoted_word_keeps_its_last_comma(tmp_path):
    (tmp_path / "classes.csv").write_text("yes,0\nno,0\nyes,,1\n")
    assert statnlp.train(["yes, no yes"], classes=tmp_path / "classes.csv").settings["classes"] == [2]


@pytest.mark.parametrize("mapping", [{"article": ["the", "a"]}, {0: "the"}])
def test_a_mapping_from_classes_to_words_is_refused(mapping):
    with pytest.raises(OptionError, match="each word"):
        statnlp.train(TEXT, classes=mapping)


def test_words_without_a_class_share_one():
    with pytest.warns(statnlp.StatNLPWarning, match="no class"):
        model = statnlp.train(TEXT, classes={"The": "article", "A": "article"}, lowercase=True)
    assert model.settings["classes"] == [2] and model.distribution("the").sum() == pytest.approx(1)


def test_clustercat_writes_files_that_train_reads(peer, corpus, tmp_path):
    path = tmp_path / "theirs.tsv"
    options = ["--in", corpus, "--classes", "8", "--min-count", "1", "--threads", "1"]
    path.write_bytes(subprocess.run([peer("clustercat"), *options], check=True, capture_output=True).stdout)
    theirs = dict(line.split("\t") for line in path.read_text().splitlines() if not line.startswith("<"))
    text = corpus.read_text().splitlines()
    assert statnlp.train(corpus, classes=path).settings["classes"] == [len(set(theirs.values()))]
    counted = subprocess.run([peer("clustercat"), *options, "--print-freqs"], check=True, capture_output=True)
    path.write_bytes(counted.stdout)
    assert statnlp.train(corpus, classes=path).settings["classes"] == [len(set(theirs.values()))]
    assert -np.log(statnlp.word_classes(corpus, 8).perplexities[-1]) > reference.log_likelihood(text, theirs)
