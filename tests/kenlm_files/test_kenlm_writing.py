"""Our KenLM files are those that build_binary makes of our ARPA files."""

import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import statnlp
from statnlp.errors import OptionError, StatNLPWarning

FORMS = [("kenlm", None, ""), ("kenlm-trie", None, "trie"), ("kenlm-trie", 6, "-q 6 trie")]


@pytest.fixture
def assert_same_bytes(tmp_path, build):
    def check(model, forms=FORMS):
        model.save(tmp_path / "ours.arpa")
        for format, bits, flags in forms:
            model.save(tmp_path / "ours", format=format, bits=bits)
            assert (tmp_path / "ours").read_bytes() == build(tmp_path / "ours.arpa", flags).read_bytes(), (
                flags
            )

    return check


@pytest.mark.parametrize(
    "options",
    [
        {"order": 2},
        {"order": 3, "smoothing": "katz", "min_count": 2},
        {"order": 4, "prune": [0, 1]},
        {"order": 4, "prune": [0, 0, 999]},
        {"order": 5, "smoothing": "stupid-backoff"},
        {"order": 6, "smoothing": "witten-bell"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::statnlp.errors.StatNLPWarning")
def test_bytes_equal_build_binarys(assert_same_bytes, sentences, tune, options):
    model = statnlp.train(sentences(), **options)
    tune(task_rows=200)
    assert_same_bytes(model)


def test_bytes_equal_build_binarys_after_pruning_and_with_more_centres_than_values(assert_same_bytes, model):
    assert_same_bytes(statnlp.prune(model, size=1500), [*FORMS, ("kenlm-trie", 2, "-q 2 trie")])
    assert_same_bytes(model, [("kenlm-trie", 14, "-q 14 trie")])


@pytest.mark.parametrize("seed", range(6))
def test_bytes_equal_build_binarys_for_foreign_models(assert_same_bytes, gappy_arpa, seed):
    assert_same_bytes(statnlp.load(gappy_arpa(seed)))


@pytest.mark.parametrize("format", ["kenlm", "kenlm-trie"])
def test_spilling_and_workers_give_the_same_bytes(tmp_path, sentences, model, tune, format):
    model.save(tmp_path / "plain", format=format, threads=1)
    with ThreadPoolExecutor(2) as executor:
        statnlp.train(
            sentences(), 4, out=tmp_path / "far", format=format, executor=executor, temp_dir=tmp_path
        )
    tune(column_bytes=0, task_rows=300)
    statnlp.train(sentences(), 4, out=tmp_path / "spilled", format=format)
    assert (tmp_path / "spilled").read_bytes() == (tmp_path / "plain").read_bytes()
    assert (tmp_path / "far").read_bytes() == (tmp_path / "plain").read_bytes()


def test_the_trained_model_keeps_its_settings(tmp_path, sentences, model):
    trained = statnlp.train(sentences(), 4, out=tmp_path / "model.klm", format="kenlm")
    assert trained.settings == model.settings == pickle.loads(pickle.dumps(trained)).settings
    assert trained.ngram_counts == model.ngram_counts


def test_orders_that_kenlm_lacks(tmp_path, sentences):
    with pytest.raises(OptionError, match="order 1"):
        statnlp.train(sentences(), 1, out=tmp_path / "model", format="kenlm")
    assert not list(tmp_path.iterdir())
    model = statnlp.train(sentences(), 8, smoothing="witten-bell")
    for format in ("kenlm", "kenlm-trie"):
        with pytest.warns(StatNLPWarning, match="order 8"):
            model.save(tmp_path / format, format=format)
        scores = statnlp.load(tmp_path / format).score_batch(sentences())
        assert scores == pytest.approx(model.score_batch(sentences()), rel=1e-6)


@pytest.mark.parametrize(
    ("format", "bits", "message"),
    [
        ("kenlm", 8, "bits.*kenlm-trie"),
        ("kenlm-trie", 1, "2 to 25"),
        ("kenlm-trie", 26, "2 to 25"),
    ],
)
def test_bad_bits_are_refused(tmp_path, model, format, bits, message):
    with pytest.raises(OptionError, match=message):
        model.save(tmp_path / "model", format=format, bits=bits)


@pytest.mark.parametrize("name", ["a.lm", "a.lm.gz", "a.o3g.kn.gz", "a.klm", "a.arpa.bin", "A.BINARY"])
def test_a_name_that_other_tools_take_for_theirs_gets_their_format(tmp_path, model, name):
    model.save(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    content = gzip.decompress(content) if name.endswith(".gz") else content
    assert content.startswith(b"\\data\\" if ".lm" in name or ".kn" in name else b"mmap lm")
    model.save(tmp_path / name, format="binary")
    assert statnlp.load(tmp_path / name).settings == model.settings
