"""Hugging Face's wav2vec2 recipe copies the line of <s> as a second </s> before it builds a KenLM file."""

import re

import pytest

import statnlp
from statnlp._cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def with_second_end(arpa, times):
    text = re.sub(r"(?<=ngram 1=)\d+", lambda count: str(int(count[0]) + times), arpa)
    start = re.search(r".*\t<s>\t.*\n", text)[0]
    return text.replace(start, start + start.replace("<s>", "</s>").replace("-99", "-0.5") * times)


@pytest.mark.parametrize("flags", ["", "trie", "-a 22 -q 8 trie"])
@pytest.mark.parametrize(("words", "times"), [(12, 1), (45, 1), (200, 2)])
def test_every_job_takes_them(build, sentences, tmp_path, capsys, flags, words, times):
    kenlm, text = pytest.importorskip("kenlm"), sentences(200, words)
    plain = statnlp.train(text, 3, out=tmp_path / "m.arpa")
    (tmp_path / "m.arpa").write_text(with_second_end((tmp_path / "m.arpa").read_text(), times))
    path = build(tmp_path / "m.arpa", flags)
    model, probes = statnlp.load(path), [*sentences(30, words + 9, seed=1), " ".join(plain.vocabulary[3:])]
    expected = pytest.approx(list(map(kenlm.Model(str(path)).score, probes)), rel=1e-5)

    assert sorted(model.vocabulary) == sorted(plain.vocabulary) and model.ngram_counts == plain.ngram_counts
    copies = [
        statnlp.convert(path, out=tmp_path / "back.arpa"),
        statnlp.mix([path, path], weights=[0.5, 0.5], exact=True),
    ]
    for each in (model, *copies):
        assert each.with_unk_penalty(0).score_batch(probes) == expected
    after = dict(zip(model.vocabulary, model.distribution("w0"), strict=True))
    for word in ("</s>", *plain.vocabulary[3:]):
        assert after[word] == pytest.approx(10 ** model.logprob(word, "w0"), rel=1e-5)
    out = ["--out", tmp_path / "out.slm"]
    for job in (
        ["prune", "--threshold", "1e-4", *out],
        ["mix", path, "--weights", "0.5,0.5", *out],
        ["predict", "w0"],
        ["generate"],
    ):
        assert run([job[0], str(path), *map(str, job[1:])]) == 0
    capsys.readouterr()
    run(["info", str(path), "--check"])  # The copy's probability is not that of </s>, so the sums may be off.
    assert "damaged" not in "".join(capsys.readouterr())


def test_the_real_end_of_a_sentence_wins_over_the_copy(sentences, tmp_path):
    text, arpa = sentences(200, 45), tmp_path / "m.arpa"
    plain = statnlp.train(text, 3, out=arpa)
    doubled = re.sub(r"(.*\t)<s>(\t.*\n)", r"\g<0>\1</s>\2", arpa.read_text(), count=1)
    arpa.write_text(re.sub(r"(?<=ngram 1=)\d+", lambda count: str(int(count[0]) + 1), doubled))
    assert run(["build_binary", "trie", str(arpa), str(tmp_path / "m.klm")]) == 0
    for path in (arpa, tmp_path / "m.klm"):
        assert statnlp.load(path).logprob("</s>") == pytest.approx(plain.logprob("</s>"))
