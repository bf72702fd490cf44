"""statnlp.compat.kenlm against the real module."""

import copy
import os
import pickle
import random
import subprocess
import sys
import warnings
from itertools import pairwise

import pytest

import statnlp
from statnlp.compat import kenlm as ours

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

FOREIGN = ["kenlm_test", "kenlm_test_nounk", "mitlm_small", "srilm_104", "cmucam_100", "quicklm_turtle"]
FOREIGN += ["kaldi_0.1k_3gram"]  # KenLM refuses Kaldi's others, which lack too many suffixes for it.


@pytest.fixture(scope="module")
def kenlm():
    return pytest.importorskip("kenlm")


def entries(arpa):
    """The words of each n-gram."""
    found, order = [], 0
    for line in arpa.read_bytes().splitlines():
        if line.endswith(b"-grams:"):
            order += 1
        elif order and len(fields := line.split()) > order:
            found.append([word.decode() for word in fields[1 : order + 1]])
    return found


def random_sentences(arpa, count=150):
    """Runs of the model's own n-grams, so that every order matches, among markers and unknown words."""
    generator, pieces = random.Random(0), entries(arpa)
    odd = [["zzz"], ["naïve"], ["<unk>"], ["<s>"], ["</s>"]]
    return [
        [
            word
            for _ in range(generator.randrange(6))
            for word in generator.choice(generator.choice([pieces] * 5 + [odd]))
        ]
        for _ in range(count)
    ]


def answers(module, path, sentences):
    """All that the module says, with each state as the number of the first one equal to it."""
    model, numbers, said = module.Model(str(path)), {}, []
    for words in sentences:
        text = " ".join(words)
        said += [model.order, model.perplexity(text), [word in model for word in words]]
        for bos in (True, False):
            for eos in (True, False):
                said += [model.score(text, bos, eos), list(model.full_scores(text, bos=bos, eos=eos))]
            state = module.State()
            (model.BeginSentenceWrite if bos else model.NullContextWrite)(state)
            for word in [*words, "</s>"]:
                after, twin = module.State(), module.State()
                full = model.BaseFullScore(state, word, twin)
                said += [numbers.setdefault(state, len(numbers)), model.BaseScore(state, word, after)]
                said += [
                    repr(full).replace("-0.0,", "0.0,"),
                    full.log_prob,
                    full.ngram_length,
                    full.oov,
                    after == twin,
                    after != state,
                ]
                state = after
    return said


def assert_same(kenlm, arpa, our_path=None):
    sentences = random_sentences(arpa)
    assert answers(ours, our_path or arpa, sentences) == answers(kenlm, arpa, sentences)


@pytest.mark.parametrize(
    ("order", "prune"), [(2, 0), (3, 0), (6, 0), (5, (0, 0, 1)), (4, (1, 2)), (3, (0, 0, 999))]
)
def test_trained_models_give_the_same_bits_and_states(kenlm, sentences, tmp_path, order, prune):
    model = statnlp.train(sentences(2000, 1500), order, prune=prune)
    model.save(tmp_path / "m.arpa")
    model.save(tmp_path / "m.bin")
    assert_same(kenlm, tmp_path / "m.arpa")
    assert_same(kenlm, tmp_path / "m.arpa", tmp_path / "m.bin")


def test_entropy_pruned_model(kenlm, sentences, tmp_path):
    statnlp.prune(statnlp.train(sentences(2000), 4), size=2500).save(tmp_path / "m.arpa")
    assert_same(kenlm, tmp_path / "m.arpa")


def test_model_that_lacks_suffixes(kenlm, sentences, tmp_path):
    """SRILM's pruning leaves such files: it keeps only the prefixes of what survives."""
    path = tmp_path / "m.arpa"
    statnlp.train(sentences(), 4).save(path)
    prefixes, generator = {tuple(words[:-1]) for words in entries(path)}, random.Random(0)
    sections = [section.splitlines() for section in path.read_text().split("\n\n")[1:-1]]
    for order in (3, 2):
        heading, *lines = sections[order - 1]
        kept = [
            line
            for line in lines
            if tuple(line.split("\t")[1].split()) in prefixes or generator.random() < 0.7
        ]
        sections[order - 1] = [heading, *kept]
    fourgrams = [line for line in sections[3][1:] if not line.split("\t")[1].startswith("w1")]
    needed = {line.split("\t")[1].rsplit(" ", 1)[0] for line in fourgrams}
    sections[3][1:] = fourgrams
    sections[2][1:] = [line for line in sections[2][1:] if line.split("\t")[1] in needed or "w1" not in line]
    header = ["\\data\\", *(f"ngram {n}={len(lines) - 1}" for n, lines in enumerate(sections, 1))]
    path.write_text("\n\n".join(map("\n".join, [header, *sections, ["\\end\\\n"]])))
    assert sum(statnlp.load(path).ngram_counts) > len(entries(path))
    assert_same(kenlm, path)


@pytest.mark.parametrize("name", FOREIGN)
def test_other_toolkits_files(kenlm, data, tmp_path, name):
    """KenLM gets a copy with tabs and no preamble, as it reads no other layout."""
    path, tidy, order = data / "arpa" / f"{name}.arpa", ["\\data\\"], 0
    for line in path.read_text().rpartition("\\data\\\n")[2].lstrip().splitlines():
        order += line.endswith("-grams:")
        if order and len(fields := line.split()) > order:
            line = "\t".join([fields[0], " ".join(fields[1 : order + 1]), *fields[order + 1 :]])
        tidy.append(line)
    (tmp_path / "tidy.arpa").write_text("\n".join(tidy) + "\n")
    assert_same(kenlm, tmp_path / "tidy.arpa", path)


@pytest.mark.parametrize(
    "name", ["base", "backoff_without_children", "no_unk", "omitted_backoff", "positive_backoff", "unsorted"]
)
def test_odd_files(kenlm, cases, name):
    assert_same(kenlm, cases / f"{name}.arpa")


def test_odd_text(kenlm, cases):
    texts = [
        "",
        " \t",
        "a\vb\fc\r\nb",
        "a\xa0b",
        "a\0 b c",
        "a b\0c a",
        b"a \xff b",
        b"caf\xe9",
        "a\x1cb " * 2000,
    ]
    for name in ("base.arpa", "latin1_word.arpa"):
        ours_said, theirs_said = (
            [
                (
                    text in model,
                    model.score(text),
                    model.score(text, eos=False),
                    list(model.full_scores(text)),
                )
                for text in texts
            ]
            for model in (ours.Model(cases / name), kenlm.Model(str(cases / name)))
        )
        assert ours_said == theirs_said


def test_names_and_attributes(kenlm, cases):
    path = os.path.relpath(cases / "base.arpa")
    for name in (
        "Model",
        "LanguageModel",
        "State",
        "FullScoreReturn",
        "Config",
        "LoadMethod",
        "ARPALoadComplain",
    ):
        public = [member for member in dir(getattr(kenlm, name)) if not member.startswith("_")]
        assert all(hasattr(getattr(ours, name), member) for member in public)
        if name in ("LoadMethod", "ARPALoadComplain", "Config"):
            mine, theirs = (
                getattr(m, name)() if name == "Config" else getattr(m, name) for m in (ours, kenlm)
            )
            assert [getattr(mine, member) for member in public] == [
                getattr(theirs, member) for member in public
            ]
    config = ours.Config()
    config.load_method = ours.LoadMethod.LAZY
    mine, theirs = ours.LanguageModel(path.encode(), config), kenlm.LanguageModel(path)
    assert (mine.path, repr(mine)) == (theirs.path, repr(theirs))
    assert pickle.loads(pickle.dumps(mine)).score("a b") == theirs.score("a b")


def test_states_copy_sort_and_update_in_place(corpus, tmp_path):
    statnlp.train(corpus, 32, out=tmp_path / "m.bin")
    model, state, states = ours.Model(tmp_path / "m.bin"), ours.State(), []
    for sentence in corpus.read_text().splitlines()[:30]:
        model.BeginSentenceWrite(state)
        total = 0
        for word in [*sentence.split(), "</s>"]:
            states.append(copy.copy(state))
            assert states[-1] == state == copy.deepcopy(state) == pickle.loads(pickle.dumps(state))
            total += model.BaseScore(state, word, state)
        assert total == pytest.approx(statnlp.load(tmp_path / "m.bin").score(sentence), abs=1e-5)
    ranked = sorted(set(states))
    assert len(ranked) > 50
    assert all(a < b and a <= b and b > a and b >= a and a != b for a, b in pairwise(ranked))
    assert state != "a state"


def test_unigram_model_and_a_state_from_another_model(cases, corpus, tmp_path):
    statnlp.train(corpus, 5, out=tmp_path / "m.bin")
    large, state = ours.Model(tmp_path / "m.bin"), ours.State()
    for word in max(corpus.read_text().splitlines(), key=len).split()[:6]:
        large.BaseScore(state, word, state)
    unigrams, plain = ours.Model(cases / "unigram_only.arpa"), statnlp.load(cases / "unigram_only.arpa")
    assert unigrams.score("a b zzz") == pytest.approx(plain.score("a b zzz"))
    assert unigrams.BaseScore(state, "a", ours.State()) == plain.logprob("a")
    assert ours.Model(cases / "base.arpa").BaseScore(state, "a", ours.State()) < 0


def test_faults(cases, tmp_path):
    for path, cause in [(tmp_path / "none.arpa", "No such file"), (cases / "truncated.arpa", "ends early")]:
        with pytest.raises(OSError, match=cause):
            ours.Model(path)
    model = ours.Model(cases / "base.arpa")
    for call in (
        lambda: model.score(["a"]),
        lambda: model.BaseScore(None, "a", ours.State()),
        lambda: 3 in model,
        lambda: ours.Model.__new__(ours.Model).score("a"),
    ):
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("simd", ["portable", "sse2"])
def test_every_instruction_set_agrees(sentences, tmp_path, simd):
    text = sentences(2000, 1500)
    statnlp.train(text, out=tmp_path / "m.bin")
    script = "import sys; from statnlp.compat.kenlm import Model; print(Model(sys.argv[1]).score(input()))"
    command, environment = (
        [sys.executable, "-c", script, tmp_path / "m.bin"],
        os.environ | {"STATNLP_SIMD": simd},
    )
    printed = subprocess.check_output(command, input=" ".join(text), text=True, env=environment)
    assert float(printed) == ours.Model(tmp_path / "m.bin").score(" ".join(text))


def test_install_warns_when_it_comes_too_late(monkeypatch):
    monkeypatch.setitem(sys.modules, "kenlm", None)
    monkeypatch.setitem(sys.modules, "pyctcdecode", sys)
    with pytest.warns(statnlp.StatNLPWarning, match="before importing"):
        ours.install()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ours.install()
    assert __import__("kenlm") is ours
