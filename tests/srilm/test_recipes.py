"""The steps that Kaldi's, Vosk's and RWTH's recipes take, and the parts of the output that they read."""

import gzip
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from reference import srilm as reference

import statnlp


@pytest.fixture(autouse=True)
def texts(write, sentences):
    write("train", sentences(400, 600, 0)[40:])
    write("other", sentences(400, 600, 1)[20:])
    write("dev", sentences(400, 600, 0)[:40] + sentences(400, 600, 1)[:20])
    write("words", [f"w{n}" for n in range(500)])


def perplexity(printed):
    return float(re.search(r" ppl= (\S+)", printed.out)[1])


def assert_sums_to_one(path):
    model = statnlp.load(path)
    for context in ("<s>", "w0", "w1 w0", "<s> w0 w1"):
        assert model.distribution(context).sum() == pytest.approx(1, abs=1e-5)


def test_babel_ranks_models_by_the_fifteenth_field(srilm):
    shared = "-unk -map-unk '<UNK>' -order 3"
    for name, method in {"gt": "", "kn": "-kndiscount1 -kndiscount2 -kndiscount3"}.items():
        cut_offs = "-gt1min 0 -gt2min 2 -gt3min 3"
        srilm(f"ngram-count -text train -vocab words -sort {shared} {cut_offs} {method} -lm {name}.gz")
        fields = [name, *srilm(f"ngram -lm {name}.gz {shared} -ppl dev").out.split()]
        assert fields[7:9] == ["0", "OOVs"]
        assert float(fields[14]) == pytest.approx(statnlp.load(f"{name}.gz").evaluate("dev").perplexity)
        assert_sums_to_one(f"{name}.gz")


def test_switchboard_mixes_two_models_at_their_best_weights(srilm):
    alone = []
    for name in ("train", "other"):
        words = "-vocab words -limit-vocab -unk -map-unk '<unk>'"
        srilm(f"ngram-count -text {name} {words} -order 3 -kndiscount -interpolate -lm {name}.gz")
        alone.append(perplexity(srilm(f"ngram -unk -lm {name}.gz -ppl dev")))
        Path(f"{name}.ppl").write_text("".join(srilm(f"ngram -unk -lm {name}.gz -ppl dev -debug 2")))
    weight, _ = re.search(r"best lambda \((.*)\)", srilm("compute-best-mix train.ppl other.ppl").out)[
        1
    ].split()
    srilm(f"ngram -unk -lm train.gz -lambda {weight} -mix-lm other.gz -write-lm mixed.gz")
    assert perplexity(srilm("ngram -unk -lm mixed.gz -ppl dev")) < min(alone)
    assert_sums_to_one("mixed.gz")


@pytest.mark.filterwarnings("ignore:.*has no <unk>")
def test_vosk_adapts_prunes_and_shortens_a_model(srilm):
    srilm("ngram-count -order 4 -kndiscount -interpolate -text other -lm base.gz")
    srilm("ngram-count -order 4 -wbdiscount -text train -lm extra.gz")
    srilm("ngram -order 4 -lm base.gz -mix-lm extra.gz -lambda 0.95 -write-lm mixed.gz")
    srilm("ngram -order 4 -lm mixed.gz -prune 3e-6 -write-lm pruned.gz")
    srilm("ngram -lm pruned.gz -write-lm small.gz")
    base, extra, mixed, pruned, small = (
        reference.read(Path(f"{name}.gz")).keys() for name in ("base", "extra", "mixed", "pruned", "small")
    )
    assert base | extra == mixed > pruned > small == {ngram for ngram in pruned if len(ngram) < 4}
    assert b"<unk>" not in gzip.decompress(Path("small.gz").read_bytes())
    assert_sums_to_one("small.gz")


def test_kaldi_limits_a_model_to_its_lexicon(srilm, write):
    srilm("ngram-count -text train -unk -wbdiscount -lm model.gz")
    write("symbols", symbols := ["<eps>", "<UNK>", *(f"W{n}" for n in range(100)), "#0", "<s>", "</s>"])
    flags = "-subset -prune-lowprobs -unk -tolower"
    Path("limited").write_text(srilm(f"change-lm-vocab -vocab symbols -lm model.gz -write-lm - {flags}").out)
    words = {word for ngram in reference.read(Path("limited")) for word in ngram}
    assert {"<unk>", "w1"} < words < set(map(str.lower, symbols))
    assert_sums_to_one("limited")


def test_kaldi_filters_a_model_with_grep(srilm, write):
    srilm("ngram-count -text train -unk -wbdiscount -lm model")
    lines = Path("model").read_text().splitlines()
    write("filtered", [line for line in lines if "w1 w0" not in line])
    printed = srilm("ngram -lm filtered -renorm -unk -write-lm repaired")
    assert "warning" in printed.err
    assert reference.read(Path("repaired")).keys() == reference.read(Path("filtered")).keys()
    assert_sums_to_one("repaired")
    write("cut", [line for line in lines[:-2] if "w1 w0" not in line])
    assert "ends early" in srilm("ngram -lm cut -ppl dev", 1).err


def test_kaldi_estimates_models_of_phones_and_graphemes(srilm):
    for flags in (
        "-order 3 -addsmooth1 1 -kndiscount2 -kndiscount3 -interpolate",
        "-order 4 -kn-modify-counts-at-end -gt1min 0 -gt2min 0 -gt3min 0 -gt4min 0 -ukndiscount",
    ):
        srilm(f"ngram-count -text train {flags} -lm model")
        srilm("ngram -order 4 -lm model -vocab /dev/null -prune-lowprobs -unk -write-lm pruned")
        assert "warning" not in srilm("ngram -order 4 -lm pruned -ppl dev -debug 3").err


def logged(command, log):
    """Runs a command with both its streams in one file, as i6_core does, and returns the last two lines."""
    with open(log, "wb") as file:
        subprocess.run(
            [sys.executable, "-m", "statnlp", *command.split()], stdout=file, stderr=file, check=True
        )
    return Path(log).read_text().splitlines()[-2:]


def test_i6_core_counts_estimates_mixes_and_prunes(srilm):
    srilm("ngram-count -text train -order 4 -write counts -unk -memuse")
    srilm("ngram-count -read counts -vocab words -order 4 -lm kn -kndiscount -interpolate -unk -memuse")
    srilm("ngram-count -read counts -vocab words -order 3 -lm katz -unk -memuse")
    srilm("ngram-count -text other -write-vocab vocab -order 4 -lm wb -wbdiscount -debug 0 -unk -memuse")
    assert {"<s>", "<unk>", "w0"} < set(Path("vocab").read_text().split())
    alone = []
    for name in ("kn", "wb", "katz"):
        lines = logged(
            f"ngram -order 4 -unk -vocab words -ppl dev -lm {name} -debug 2 -memuse", f"{name}.log"
        )
        counts, scores = (line.split(" ") for line in lines)
        before = dict(zip(counts[1:], counts, strict=False))
        assert (before["sentences,"], before["OOVs"]) == ("60", "0")
        assert int(before["words,"]) == len(Path("dev").read_text().split())
        alone.append(float(scores[scores.index("ppl=") + 1]))
    first, _, third = (
        logged("compute-best-mix kn.log wb.log katz.log", "mix.log")[0].split("(")[1][:-1].split()
    )
    models = f"-lm kn -mix-lm wb -mix-lm2 katz -lambda {first} -mix-lambda2 {third}"
    srilm(f"ngram -order 4 -unk {models} -write-lm mixed.lm.gz")
    assert perplexity(srilm("ngram -order 4 -unk -lm mixed.lm.gz -ppl dev")) < min(alone)
    pruning = "-prune 1e-05 -prune-history-lm katz -memuse"
    srilm(f"ngram -order 4 -renorm -unk -lm mixed.lm.gz -write-lm pruned.lm.gz {pruning}")
    assert reference.read(Path("pruned.lm.gz")).keys() < reference.read(Path("mixed.lm.gz")).keys()
    assert_sums_to_one("pruned.lm.gz")


def test_a_wrapper_gets_each_answer_before_it_sends_the_next_line(srilm, write):
    srilm("ngram-count -text train -lm model")
    write("lines", lines := ["w0", "w1 w0 zebra", "w2 w3"])
    command = [sys.executable, "-m", "statnlp", "ngram", "-lm", "model", "-ppl", "-", "-debug", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        (watchdog := threading.Timer(120, child.kill)).start()
        answers = ""
        for line in lines:
            print(line, file=child.stdin, flush=True)
            answers += "".join(child.stdout.readline() for _ in range(4))
        watchdog.cancel()
        answers += child.communicate()[0]
    assert answers == srilm("ngram -lm model -ppl lines -debug 1").out.replace("file lines", "file -")
