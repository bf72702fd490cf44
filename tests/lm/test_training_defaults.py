"""What training does unasked with held-out files, quotes, word lists and the names of its outputs."""

import gzip
import pickle
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import FormatError, InputError, OptionError
from statnlp.topics import TopicMixture

EXAMPLES = Path(__file__).parents[2] / "examples"
SAILING, COOKING = (EXAMPLES / "sailing.txt").read_text(), (EXAMPLES / "cooking.txt").read_text()
CURLY = ["Don\u2019t stop, they said.", "We don't."]

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small", "ignore:.*shape of a quote")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "all").mkdir()
    (tmp_path / "all/a.txt").write_text(SAILING)
    (tmp_path / "all/b.txt").write_text(COOKING)
    return tmp_path / "all"


@pytest.mark.parametrize(
    "options", [{"smoothing": "jelinek-mercer"}, {"classes": 4}, {"cache": True}], ids=str
)
def test_a_heldout_file_is_left_out_under_any_name(options, folder, tmp_path):
    (tmp_path / "link.txt").symlink_to(folder / "b.txt")
    (tmp_path / "copy.txt.gz").write_bytes(gzip.compress(COOKING.encode()))
    expected = pickle.dumps(statnlp.train(folder / "a.txt", heldout=folder / "b.txt", **options))
    with open(folder / "b.txt") as opened:
        for heldout in (folder / "../all/b.txt", tmp_path / "link.txt", tmp_path / "copy.txt.gz", opened):
            assert pickle.dumps(statnlp.train(folder, heldout=heldout, **options)) == expected
    for text, heldout in [(folder / "b.txt", folder), (["a b"], ["a b"])]:
        with pytest.raises(OptionError, match="none remains"):
            statnlp.train(text, heldout=heldout, **options)


def test_a_file_that_only_starts_alike_and_another_column_stay(tmp_path):
    (tmp_path / "a.txt").write_text(SAILING * 9 + "kraken\n")
    (tmp_path / "b.txt").write_text(SAILING * 9 + "".join(f"w{n}\n" for n in range(999)))
    assert "kraken" in statnlp.train(tmp_path / "a.txt", heldout=tmp_path / "b.txt", cache=True).vocabulary
    (tmp_path / "t.csv").write_text("text,title\na b,c d\n")
    titles = statnlp.Corpus(tmp_path / "t.csv", field="title")
    assert "a" in statnlp.train(tmp_path / "t.csv", heldout=titles, cache=True).vocabulary


def test_the_table_and_topics_leave_it_out_too(folder):
    table = statnlp.count_table(folder, 2, heldout=folder / "b.txt")
    assert table == statnlp.count_table(folder / "a.txt", 2, heldout=folder / "b.txt")
    mixture = TopicMixture.train([folder / "a.txt", folder / "b.txt"], 2, heldout=folder / "b.txt")
    assert "boat" in mixture.vocabulary and "garlic" not in mixture.vocabulary
    with pytest.raises(OptionError, match="none remains"):
        TopicMixture.train(folder / "b.txt", 2, heldout=folder / "b.txt")


@pytest.mark.parametrize("fold", [None, False])
@pytest.mark.parametrize("name", ["c.counts", "c.txt", "c.tsv.gz"])
def test_counts_keep_their_tokenizer(name, fold, tmp_path):
    options = {"tokenizer": "words", "lowercase": True, "fold": fold}
    direct = statnlp.train(CURLY * 2, **options)
    assert ("\u2019" in direct.vocabulary) == (fold is False)
    statnlp.count(CURLY, out=tmp_path / name, **options)
    (tmp_path / "more").write_text("\n".join(CURLY))
    for named in (None, "words"):
        if name == "c.counts":
            model = statnlp.train([tmp_path / name, tmp_path / "more"], tokenizer=named)
        else:
            model = statnlp.train(CURLY, read_counts=sorted(tmp_path.glob("c.*")), tokenizer=named)
        assert pickle.dumps(model) == pickle.dumps(direct)


def test_counts_that_disagree_name_no_fold(tmp_path):
    statnlp.count(CURLY, tokenizer="words", out=tmp_path / "c.txt")
    with pytest.raises(OptionError, match="fold"):
        statnlp.count(statnlp.count(CURLY, tokenizer="words", fold=False), read_counts=tmp_path / "c.txt")
    (tmp_path / "c.txt.statnlp").unlink()
    assert "fold" not in statnlp.count(read_counts=tmp_path / "c.txt", tokenizer="words").settings


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_a_word_list_is_split_as_the_text_is(tokenizer):
    text = [*CURLY, "It's 3.5 km-long... (or <unk>?)"]
    whole = statnlp.count(text, tokenizer=tokenizer).vocabulary
    for vocab in (text, list(whole)):
        assert statnlp.count(text, tokenizer=tokenizer, vocab=vocab).vocabulary == whole


@pytest.mark.parametrize(
    "content",
    [
        "a,10\nb,5\n",
        "word;count\na;10\nb;5\n",
        "   10 a\n    5 b\n",
        "Words\nword\tpos\na\tDT\nb\tNN\nc\tVB\n",
    ],
    ids=repr,
)
def test_a_word_list_with_columns_is_refused(content, tmp_path):
    (tmp_path / "words.csv").write_text(content)
    with pytest.raises(InputError, match="several columns"):
        statnlp.count(["a b"], tokenizer="words", vocab=tmp_path / "words.csv")


@pytest.mark.parametrize("name", ["c.xlsx", "c.csv", "c.arpa", "c.json.gz"])
def test_a_name_that_counts_cannot_live_up_to_is_refused(name, tmp_path):
    with pytest.raises(OptionError, match="cannot write"):
        statnlp.count(CURLY, out=tmp_path / name)
    statnlp.count(CURLY, out=tmp_path / name, format="binary")
    assert statnlp.Counts.load(tmp_path / name).sentences == 2


@pytest.mark.parametrize("counting", [statnlp.count, statnlp.count_table])
def test_merging_into_an_input_loses_only_what_was_asked(counting, tmp_path):
    a, b = tmp_path / "a.counts", tmp_path / "b.counts"
    statnlp.count(CURLY, 4, out=a), statnlp.count(CURLY, 2, out=b)
    before = a.read_bytes()
    for first in (a, statnlp.Counts.load(a)):
        with pytest.raises(OptionError, match="would lose"):
            counting([first, b], out=a)
        with pytest.raises(OptionError, match="also an input"):
            statnlp.train(first, out=a)
    assert a.read_bytes() == before
    counting([a, b], out=b), counting([a, b], 2, out=a)
    assert (statnlp.Counts.load(b).sentences, statnlp.Counts.load(a).sentences) == (4, 6)


def test_damaged_counts_open_only_without_verify(tmp_path):
    statnlp.count(["a"] * 0x4142, 1, out=tmp_path / "c")
    (tmp_path / "c").write_bytes((tmp_path / "c").read_bytes().replace(b"BA\0\0", b"CA\0\0"))
    for read in (statnlp.Counts.load, statnlp.count):
        with pytest.raises(FormatError, match="damaged"):
            read(tmp_path / "c")
        assert read(tmp_path / "c", verify=False)["a"] == 0x4143


def test_brown_paths_are_classes(tmp_path):
    paths = {"the": "0", "a": "0", "cat": "10", "dog": "10", "1": "010", "sat": "11"}
    (tmp_path / "paths").write_text("".join(f"{path}\t{word}\t3\n" for word, path in paths.items()))
    text = ["the cat sat", "a dog sat", "1 dog sat"] * 5
    models = [statnlp.train(text, classes=each) for each in (tmp_path / "paths", paths)]
    assert models[0].settings["classes"] == [4] and pickle.dumps(models[0]) == pickle.dumps(models[1])
