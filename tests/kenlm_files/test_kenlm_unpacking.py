"""`convert`, `mix` and `prune` get a KenLM file's n-grams back."""

import pytest

import statnlp
from statnlp.errors import InputError, OptionError

LAYOUTS = ["-p 9", "trie", "-a 22 trie"]


@pytest.mark.parametrize("flags", LAYOUTS)
def test_the_arpa_file_comes_back(build, arpa, tmp_path, tune, flags):
    tune(task_rows=300)
    statnlp.convert(build(arpa, flags), out=tmp_path / "back.arpa")
    assert (tmp_path / "back.arpa").read_bytes() == arpa.read_bytes()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:.* has no <")
def test_foreign_models_come_back_with_their_gaps_filled(build, gappy_arpa, entries, seed):
    path = gappy_arpa(seed, [("<unk>", "<s>", "</s>"), ("<s>", "</s>"), ("<unk>",)][seed % 3])
    expected = entries(statnlp.load(path))
    for flags in LAYOUTS:
        found = entries(statnlp.load(build(path, f"-s {flags}")))
        assert found.keys() == expected.keys()
        assert all(found[ngram] == pytest.approx(expected[ngram], abs=1e-6) for ngram in found)


def test_a_quantised_trie_comes_back_with_its_own_scores(build, arpa, probes, tmp_path):
    path = build(arpa, "-q 4 trie")
    unpacked = statnlp.convert(path, out=tmp_path / "back.slm")
    assert unpacked.score_batch(probes) == pytest.approx(statnlp.load(path).score_batch(probes), rel=1e-6)


@pytest.mark.parametrize("flags", ["", "trie"])
def test_mixing_and_pruning(build, arpa, model, sentences, entries, flags):
    path, other = build(arpa, flags), statnlp.train(sentences(100, 300, seed=2), 2, smoothing="witten-bell")
    assert entries(statnlp.prune(path, size=900)) == entries(statnlp.prune(model, size=900))
    mixed, expected = (statnlp.mix([first, other], heldout=sentences(30, seed=3)) for first in (path, model))
    assert mixed.score_batch(sentences()) == pytest.approx(expected.score_batch(sentences()), rel=1e-5)


@pytest.mark.parametrize("flags", ["-v", "-v trie"])
def test_a_file_without_words_needs_a_list(build, arpa, model, entries, tmp_path, flags):
    path, words = build(arpa, flags), list(model.vocabulary)
    for refused in (lambda: statnlp.prune(path, size=900), statnlp.load(path).predict):
        with pytest.raises(OptionError, match=r"without its words.*vocab"):
            refused()
    assert entries(statnlp.convert(path, vocab=[*words, "other"])) == entries(model)
    assert entries(statnlp.convert(path, vocab=words[::2])) == entries(
        statnlp.convert(model, vocab=words[::2])
    )
    assert entries(statnlp.prune(path, size=900, vocab=words)) == entries(statnlp.prune(model, size=900))
    mixed = statnlp.mix([path, path], weights=[0.5, 0.5], vocab=iter(words))
    assert mixed.score("w1 w0 w2") == pytest.approx(model.score("w1 w0 w2"))
    with pytest.raises(OptionError, match="KenLM"):
        statnlp.prune(model, size=900, vocab=words)
    with pytest.raises(OptionError, match=r"without its words.*vocab"):
        statnlp.mix([path, model], weights=[0.5, 0.5], exact=True, out=path.with_name("mixed.slm"))
    assert not path.with_name("mixed.slm").exists()
    with pytest.raises(InputError, match="listed words"):
        statnlp.convert(path, vocab=["other"])


def test_a_probing_file_past_the_limit_is_refused_at_once(tmp_path):
    text, path = [" ".join(map(str, range(250_000)))], tmp_path / "wide"
    statnlp.train(text, 2, smoothing="witten-bell", out=path, format="kenlm")
    with pytest.raises(OptionError, match=r"250,000.*exact"):
        statnlp.convert(path, out=tmp_path / "back.arpa")
    assert statnlp.convert(path, vocab=["7", "8", "9"]).ngram_counts == (6, 2)
