"""Input that would give a wrong model: held-out text within the training text, and faulty counts."""

import io
import random
import zipfile
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import InputError, StatNLPWarning

EXAMPLES = Path(__file__).parents[2] / "examples"
SAILING, VOYAGE = ((EXAMPLES / name).read_text().splitlines() for name in ("sailing.txt", "voyage.txt"))

pytestmark = pytest.mark.filterwarnings("ignore:the text is too")


def saved(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "options",
    [{"smoothing": "jelinek-mercer"}, {"smoothing": "lidstone", "min_count": 2}, {"cache": True}],
    ids=str,
)
def test_heldout_sentences_within_the_training_text_are_refused(options, tmp_path):
    heldout = saved(tmp_path / "held.txt", "\ufeff" + "\r\n".join(VOYAGE))
    for text in (VOYAGE, io.StringIO("\n".join(SAILING + VOYAGE + SAILING))):
        with pytest.raises(InputError, match="held-out"):
            statnlp.train(text, heldout=heldout, **options)


def test_a_long_copy_is_found_and_stock_phrases_are_not():
    rng = random.Random(0)
    text = rng.choices(["yes", "no", "thanks a lot", "turn it off", "turn it on"], k=60_000)
    with pytest.raises(InputError, match="100%"):
        statnlp.train(text, 2, smoothing="lidstone", heldout=text[20_000:55_000])
    for size in (1, 3, 300):
        model = statnlp.train(text, 2, smoothing="lidstone", heldout=rng.choices(text, k=size))
        assert model.settings["parameters"]["delta"] > 0


def test_an_unused_heldout_file_is_said_to_be_left_out():
    files = [EXAMPLES / "sailing.txt", EXAMPLES / "voyage.txt"]
    with pytest.warns(StatNLPWarning, match="out of training"):
        assert statnlp.train(files, heldout=files[1]).ngram_counts == statnlp.train(files[0]).ngram_counts
    with pytest.warns(StatNLPWarning, match="not used"):
        statnlp.train(files[0], heldout=files[1])


@pytest.mark.parametrize("job", [statnlp.train, statnlp.count, statnlp.count_table, statnlp.word_classes])
def test_a_misspelt_keyword_is_a_type_error(job):
    with pytest.raises(TypeError, match="lower_case"):
        job(SAILING, lower_case=True)


def test_raised_counts_are_not_written_as_text(tmp_path):
    odd = saved(tmp_path / "odd", "a 2\nb 1\nc 4\n</s> 3\na b 7\nc b 4\n")
    with pytest.raises(InputError, match="extensions"):
        statnlp.count(read_counts=odd, out=tmp_path / "out.txt")
    assert statnlp.count(read_counts=odd, out=tmp_path / "out.counts")["a"] == 7
    cut = saved(tmp_path / "cut", "</s>\t3\n<s>\t3\n<unk>\t1\na\t9\na b\t7\nb\t8\n")
    statnlp.count(read_counts=cut, out=tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == cut.read_text()


def test_counts_that_are_cut_short(tmp_path):
    statnlp.count(SAILING, out=tmp_path / "c.txt")
    lines = (tmp_path / "c.txt").read_text().splitlines(True)
    with pytest.raises(InputError, match="no unigram"):
        statnlp.count(read_counts=saved(tmp_path / "half", "".join(lines[: len(lines) // 2])))
    others = [line for line in lines if not line.startswith("boat\t")]
    with pytest.warns(StatNLPWarning, match=" 1 of"):
        statnlp.count(read_counts=saved(tmp_path / "most", "".join(others)))


def test_capital_markers_do_not_depend_on_the_blocks(tune, tmp_path):
    path = saved(tmp_path / "c", "".join(["<S> 5\n", *(f"w{n} 1\n" for n in range(3000)), "<s> 2\n</s> 2\n"]))
    tune(task_rows=16)
    counts = statnlp.count(read_counts=path)
    assert (counts["<S>"], counts.sentences) == (5, 2)


def test_the_three_capital_markers_go_together(tmp_path):
    web, own = (
        saved(tmp_path / "web", "<S> 9\n</S> 9\n<UNK> 5\na 9\n"),
        saved(tmp_path / "own", "</s> 1\na 1\n"),
    )
    counts = statnlp.count(read_counts=[web, own])
    assert (counts["<unk>"], counts.sentences) == (5, 10) and "<UNK>" not in counts.vocabulary


def test_the_fault_in_a_class_file_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2"):
        statnlp.train(SAILING, classes=saved(tmp_path / "paths", "0\tof\t20\n\tthe\t50\n"))
    with zipfile.ZipFile(tmp_path / "classes.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", ""), book.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="workbook"):
        statnlp.train(SAILING, classes=tmp_path / "classes.xlsx")


def test_a_set_penalty_is_kept_and_a_derived_one_goes_with_the_words():
    models = [statnlp.train(text).with_unk_penalty(-2) for text in (SAILING, VOYAGE)]
    for exact in (False, True):
        assert statnlp.mix(models, weights=(0.5, 0.5), exact=exact).unk_penalty == -2
    whole = statnlp.train(SAILING, 2, smoothing="laplace", min_count=2)
    assert "unk_share" in whole.settings and "unk_share" not in statnlp.convert(whole, vocab_size=5).settings
    assert statnlp.convert(whole.with_unk_penalty(-2), vocab_size=5).unk_penalty == -2
