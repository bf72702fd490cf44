"""ngram, change-lm-vocab and compute-best-mix against the slow reference."""

import math
import re
from collections import Counter
from pathlib import Path

import pytest
from reference import srilm as reference

import statnlp

TRAINING = {
    "a": (200, "-order 4 -kndiscount -interpolate -gt2min 2 -gt4min 1 -unk"),
    "b": (120, "-order 3 -wbdiscount"),
    "c": (300, "-order 2"),
}


@pytest.fixture
def models(srilm, write, sentences):
    """The files a, b and c, which differ in order and vocabulary, and a text to test them on."""
    for seed, (name, (words, flags)) in enumerate(TRAINING.items()):
        write("text", [line.replace("w5 ", "<unk> ") for line in sentences(120, words, seed)])
        srilm(f"ngram-count -text text {flags} -lm {name}")
    write("test", sentences(20, 250, 9) + sentences(120, 200, 0)[:10])
    return [reference.read(Path(name)) for name in TRAINING]


def token_lines(report):
    return [line.replace("|  )", "| - )").split() for line in report.splitlines() if line.startswith("\tp(")]


def expected_tokens(models, weights, order, is_open, sos=True, eos=True):
    """Each token's word, label and probability."""
    known = {ngram[0] for model in models for ngram in model}
    for line in Path("test").read_text().splitlines():
        words = [word if word in known else "<unk>" for word in line.split()]
        words = ["<s>"] * (sos and words[0] != "<s>") + words + ["</s>"] * (eos and words[-1] != "</s>")
        for end in range(1 + (words[0] == "<s>"), len(words) + 1):
            ngram = tuple(words[max(0, end - order) : end])
            p = sum(w * reference.probability(model, ngram) for w, model in zip(weights, models, strict=True))
            if ngram[-1] == "<unk>" and not (is_open and p):
                yield ngram[-1], "[OOV]", 0
            else:
                longest = max(n for n in range(1, len(ngram) + 1) for m in models if ngram[-n:] in m)
                yield ngram[-1], f"[{longest}gram]", p


def check_report(report, wanted):
    words, labels, probabilities = zip(*wanted, strict=True)
    found = token_lines(report)
    assert [(fields[1], fields[6]) for fields in found] == list(zip(words, labels, strict=True))
    assert [float(fields[7]) for fields in found] == pytest.approx(probabilities, rel=1e-5)
    scored, sentences = [math.log10(p) for p in probabilities if p], words.count("</s>")
    summary = " ".join(report.splitlines()[-2:]).split()
    assert list(map(int, summary[2:9:2])) == [sentences, len(words) - sentences, labels.count("[OOV]"), 0]
    perplexities = [10 ** (-sum(scored) / n) for n in (len(scored), len(scored) - sentences)]
    assert list(map(float, summary[11::2])) == pytest.approx([sum(scored), *perplexities], rel=1e-5)


@pytest.mark.parametrize(
    ("which", "order", "is_open"), [(0, 4, True), (0, 3, False), (0, 1, True), (1, 5, True)]
)
def test_perplexity(which, order, is_open, models, srilm):
    command = f"ngram -lm {'abc'[which]} -order {order} -ppl test" + " -unk" * is_open
    report = srilm(f"{command} -debug 2").out
    check_report(report, expected_tokens([models[which]], [1], order, is_open))
    assert srilm(f"{command} -debug 1").out == re.sub(r"\tp\(.*\n", "", report)
    assert srilm(command).out.splitlines() == report.splitlines()[-2:]


@pytest.mark.parametrize(("sos", "eos"), [(False, False), (False, True), (True, False)])
def test_lines_without_markers(sos, eos, models, srilm, write):
    write("test", [*Path("test").read_text().splitlines(), "<s> w0 w1", "w0 w1 </s>", "w1"])
    flags = "-order 4 -unk -ppl test -debug 2" + " -no-sos" * (not sos) + " -no-eos" * (not eos)
    report = srilm(f"ngram -lm a {flags}").out
    check_report(report, expected_tokens(models[:1], [1], 4, True, sos, eos))
    # Published reports show no context as nothing, and count only the sentences that end.
    assert f"\nw1\n\tp( w1 | {'<s>' * sos} ) \t= " in report
    assert report.splitlines()[-5].startswith(f"{eos:d} sentences, 1 words")
    report = srilm(f"ngram -lm a -mix-lm b -bayes 0 {flags}").out
    check_report(report, expected_tokens(models[:2], [0.5, 0.5], 4, True, sos, eos))


def test_debug_3_sums_over_all_words(models, srilm, write):
    for flags in ("-lm a -order 4 -unk", "-lm b -no-sos", "-lm b -mix-lm c -bayes 0"):
        brief, full = (srilm(f"ngram {flags} -ppl test -debug {level}") for level in (2, 3))
        assert re.sub(r" / \S+\n", "\n", full.out) == brief.out and "warning" not in full.err
        assert all(float(fields[12]) == pytest.approx(1, abs=1e-4) for fields in token_lines(full.out))
    write("words", words := [f"w{n}" for n in range(0, 100, 2)])
    write("test", ["w0"])
    printed = srilm("ngram -lm b -vocab words -limit-vocab -ppl test -debug 3")
    wanted = sum(reference.probability(models[1], ("<s>", word)) for word in (*words, "</s>"))
    assert float(token_lines(printed.out)[0][12]) == pytest.approx(wanted, abs=1e-5)
    assert printed.err.count("sum to") == 1


@pytest.mark.parametrize(("flags", "weights"), [("-lm b", [1, 0]), ("-lm b -mix-lm c -bayes 0", [0.5, 0.5])])
def test_generated_sentences_follow_the_model(flags, weights, models, srilm):
    lines = srilm(f"ngram {flags} -gen 600 -seed 1").out.splitlines()
    assert len(lines) == 600 and not {"<unk>", "<s>", "</s>"} & set(" ".join(lines).split())
    for word, seen in Counter((line or "</s>").split()[0] for line in lines).most_common(3):
        p = sum(w * reference.probability(m, ("<s>", word)) for w, m in zip(weights, models[1:], strict=True))
        assert abs(seen - 600 * p) < 4 * math.sqrt(600 * p)
    again, other = (srilm(f"ngram {flags} -gen 9 {seed}").out.splitlines() for seed in ("-seed 1", ""))
    assert again == lines[:9] != other


def test_a_published_report(srilm, write):
    """SRILM gave these figures for a text of this shape."""
    write("text", ["I go school", "I am glad", "I go play"])
    write("test", ["school but play", "", "school am glad", "I  play am glad "])
    srilm("ngram-count -text text -order 2 -lm model")
    report = srilm("ngram -lm model -order 2 -ppl test -debug 2").out
    assert "\n\nI play am glad\n\tp( I | <s> ) \t= [2gram] 0.75" in report
    assert (
        "\tp( <unk> | school ...) \t= [OOV] 0 [ -inf ]\n\tp( play | <unk> ...) \t= [1gram] 0.083333" in report
    )
    assert report.splitlines()[-2] == "file test: 3 sentences, 10 words, 1 OOVs"
    assert list(map(float, report.split()[-5::2])) == pytest.approx([-9.888721, 6.66899, 12.55298], rel=1e-6)


def test_zeros_and_undefined_perplexities(srilm, write):
    write("text", ["a a b c"])
    write("words", ["d"])
    write("test", ["b d"])
    srilm("ngram-count -text text -lm model")
    report = srilm("ngram -lm model -vocab words -ppl test -debug 2").out
    assert report.count("[1gram] 0 [ -inf ]") == 2
    assert report.endswith("0 OOVs\n2 zeroprobs, logprob= -0.69897 ppl= 5 ppl1= undefined\n")
    write("test", [""])
    assert srilm("ngram -lm model -ppl test").out.endswith("logprob= 0 ppl= undefined ppl1= undefined\n")


def test_another_spelling_of_the_unknown_word(srilm, write):
    write("text", ["a <UNK> <unk> <unk>"])
    write("test", ["b <UNK> <unk>"])
    srilm("ngram-count -text text -unk -map-unk '<UNK>' -order 1 -lm model")
    for flags, words, oovs in [
        ("-unk -map-unk '<UNK>'", "<UNK> <UNK> <unk>", 0),
        ("-map-unk '<UNK>'", "<UNK> <UNK> <unk>", 2),
        ("", "<unk> <UNK> <unk>", 2),
        ("-unk -map-unk -x-", "-x- <UNK> <unk>", 1),
    ]:
        report = srilm(f"ngram -lm model -ppl test -debug 2 {flags}").out
        assert [fields[1] for fields in token_lines(report)] == [*words.split(), "</s>"]
        assert f"3 words, {oovs} OOVs" in report


def test_mixing(models, srilm, write, assert_same):
    srilm("ngram -order 4 -lm a -mix-lm b -write-lm mixed")
    assert_same("mixed", reference.mix(models[:2], [0.5, 0.5]))
    flags = "-order 4 -lm a -lambda 0.7 -mix-lm b -mix-lm2 c -mix-lambda2 0.1"
    srilm(f"ngram {flags} -write-lm mixed")
    assert_same("mixed", wanted := reference.mix(models, [0.7, 0.2, 0.1]))
    check_report(srilm(f"ngram {flags} -ppl test -debug 2").out, expected_tokens([wanted], [1], 4, False))
    exact = srilm(f"ngram {flags} -bayes 0 -unk -ppl test -debug 2").out
    check_report(exact, expected_tokens(models, [0.7, 0.2, 0.1], 4, True))
    write("list", ["a -weight 0.7 -order 4", "", "b -weight 0.2 -type ARPA", "c -order 2 -weight 0.1"])
    srilm("ngram -read-mix-lms -lm list -write-lm mixed")
    assert_same("mixed", wanted)


def test_a_lower_order(models, srilm, assert_same):
    srilm("ngram -lm a -write-lm short")
    short = {g: [p, None if len(g) == 3 else weight] for g, (p, weight) in models[0].items() if len(g) < 4}
    assert_same("short", short, 0)
    srilm("ngram -lm a -mix-lm c -lambda 1 -write-lm mixed")
    assert_same("mixed", reference.mix([short, models[2]], [1, 0]))


@pytest.mark.parametrize("threshold", [1e-5, 1e-3, 1])
def test_pruning(threshold, models, srilm, assert_same):
    for name, model in zip("ab", models, strict=False):
        srilm(f"ngram -order 4 -lm {name} -prune {threshold} -write-lm pruned")
        assert_same("pruned", wanted := reference.prune(model, threshold))
        assert len(wanted) < len(model)


def test_pruning_with_another_model_of_histories_or_from_a_higher_order(models, srilm, assert_same):
    command, plain = "ngram -order 4 -lm a -prune 1e-3 -write-lm pruned", reference.prune(models[0], 1e-3)
    for flags, wanted in [
        ("-prune-history-lm a", plain),
        ("-prune-history-lm b", reference.prune(models[0], 1e-3, models[1])),
        ("-minprune 3", reference.prune(models[0], 1e-3, least_order=3)),
    ]:
        srilm(f"{command} {flags}")
        assert_same("pruned", wanted)
        assert wanted is plain or wanted.keys() != plain.keys()


def test_a_binary_model_is_its_arpa_file(models, srilm):
    """Pruning leaves n-grams without their suffixes, and b has no unknown word."""
    Path("capitals").write_text(Path("a").read_text().replace("<unk>", "<UNK>"))
    for name in ("a", "b", "capitals"):
        srilm(f"ngram -order 4 -lm {name} -prune 1e-3 -write-lm pruned")
        srilm("ngram -order 4 -lm pruned -write-bin-lm binary.arpa")
        for flags in ("-write-lm -", "-write-vocab -", "-unk -ppl test -debug 2"):
            assert srilm(f"ngram -order 4 -lm binary.arpa {flags}") == srilm(
                f"ngram -order 4 -lm pruned {flags}"
            )
        if name != "b":
            found, wanted = (statnlp.load(path).evaluate("test") for path in ("binary.arpa", "pruned"))
            assert wanted.oovs and found.perplexity == pytest.approx(wanted.perplexity)
    srilm(f"ngram-count -text text {TRAINING['c'][1]} -write-binary-lm -lm binary")
    assert srilm("ngram -lm binary -write-lm -").out == Path("c").read_text()
    data = bytearray(Path("binary").read_bytes())
    data[len(data) * 3 // 4] ^= 1
    Path("binary").write_bytes(data)
    assert "damaged" in srilm("ngram -lm binary -ppl test", 1).err


def test_pruning_low_probabilities(models, srilm, assert_same):
    for name, model in zip("abc", models, strict=True):
        srilm(f"ngram -order 4 -lm {name} -prune-lowprobs -write-lm pruned")
        assert_same("pruned", wanted := reference.prune_lowprobs(model))
        assert len(wanted) < len(model) or name == "a"  # Interpolation seldom leaves any.


@pytest.mark.parametrize("is_open", [False, True])
def test_changing_the_vocabulary(is_open, models, srilm, write, assert_same):
    words = [f"w{n}" for n in range(260) if n % 5 != 2]
    write("words", words)
    allowed = {*words, "<s>", "</s>", *["<unk>"] * is_open}
    flags = "-order 4 -vocab words -lm a -write-lm changed" + " -unk" * is_open

    def subset():
        return {ngram: list(values) for ngram, values in models[0].items() if allowed.issuperset(ngram)}

    srilm(f"ngram {flags} -limit-vocab")
    found = reference.read(Path("changed"))
    assert {g: (p, b or 0) for g, (p, b) in found.items()} == {
        g: (p, b or 0) for g, (p, b) in subset().items()
    }
    srilm(f"change-lm-vocab {flags} -subset")
    assert_same("changed", reference.renormalised(subset()))
    srilm(f"change-lm-vocab {flags}")
    assert_same("changed", reference.renormalised({(word,): [-99, None] for word in words} | subset()))


def test_lower_case_and_binary_models(models, srilm, write):
    write("upper", [re.sub(r"\bw", "W", Path("b").read_text())])
    write("words", [f"W{n}" for n in range(50)])
    lowered = srilm("change-lm-vocab -vocab words -lm upper -subset -tolower")
    assert lowered == srilm("change-lm-vocab -vocab words -lm b -subset -tolower") and "w49" in lowered.out
    srilm("convert a --out a.slm")
    assert srilm("ngram -lm a.slm -unk -ppl test") == srilm("ngram -lm a -unk -ppl test")


@pytest.mark.parametrize("flags", ["-debug 2", "-debug 3 -no-sos"])
def test_the_best_mix_is_the_most_likely(flags, models, srilm):
    for name in "bc":
        Path(f"{name}.ppl").write_text("".join(srilm(f"ngram -lm {name} -ppl test {flags}")))
    printed = srilm("compute-best-mix 'lambda=0.9 0.1' precision=1e-7 b.ppl c.ppl")
    assert printed.err.startswith("iteration 1, lambda = (0.9 0.1), ppl = ")
    best = float(re.search(r"best lambda \((\S+)", printed.out)[1])
    columns = [[float(fields[7]) for fields in token_lines(Path(f"{n}.ppl").read_text())] for n in "bc"]
    pairs = [pair for pair in zip(*columns, strict=True) if any(pair)]
    assert printed.out.startswith(f"{len(pairs)} non-oov words")
    assert sum((b - c) / (best * b + (1 - best) * c) for b, c in pairs) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("ngram -lm a -nbest b", 2, "-nbest is not supported"),
        ("ngram -lm a -ppl b -cache 50", 2, "-cache"),
        ("ngram -lm a -mix-lm b -bayes 2", 2, "-bayes"),
        ("ngram -lm a -mix-lm b -bayes 0 -write-lm c", 2, "no single model"),
        ("ngram -lm a -mix-lm b -lambda 1.5", 2, "at most 1"),
        ("ngram -lm a -mix-lm2 b", 2, "need -mix-lm"),
        ("ngram -lm a -mix-lm b -mix-lambda2 0.1", 2, "needs -mix-lm2"),
        ("ngram -lm a -read-mix-lms", 1, "a, line 1"),
        ("ngram -lm a -ppl absent", 1, "absent"),
        ("ngram -lm - -ppl -", 2, "read only once"),
        ("ngram -lm a -write-lm c -write-vocab c", 2, "two outputs"),
        ("change-lm-vocab -lm a", 2, "give -vocab"),
        ("compute-best-mix a b", 1, "1 tokens and b has 2"),
        ("compute-best-mix empty a", 1, "-debug 2"),
        ("compute-best-mix lambda=1 a a", 2, "2 weights"),
        ("compute-best-mix addone=1 a a", 2, "addone= is not supported"),
    ],
)
def test_refusals(command, status, message, srilm, write):
    for size, name in enumerate(("empty", "a", "b")):
        write(name, ["\tp( a | <s> ) \t= [1gram] 0.1 [ -1 ]"] * size)
    assert message in srilm(command, status).err
