"""ngram-count against the slow reference, in the corners that no published output reaches."""

import gzip
import random
import subprocess
import sys
from pathlib import Path

import pytest
from reference import srilm as reference

import statnlp

AMOUNTS = {"katz": [0, 1, 3, 7], "cdiscount": [0, 0.4, 1, 1.5], "addsmooth": [0, 0.01, 1]}
NAMES = [*AMOUNTS, "wbdiscount", "kndiscount", "ukndiscount"]


def counts_in(text):
    rows = (line.split("\t") for line in text.splitlines())
    return {tuple(words.split(" ")): int(count) for words, count in rows}


def random_methods(generator, order):
    methods, flags = [], []
    for n in range(1, order + 1):
        name = generator.choice(NAMES)
        amount, least = generator.choice(AMOUNTS.get(name, [""])), generator.choice([0, 1, 1, 2, 3])
        methods.append((name, amount, least, generator.random() < 0.5))
        flags += [f"-gt{n}min {least}", f"-gt{n}max {amount}" if name == "katz" else f"-{name}{n} {amount}"]
        flags += [f"-interpolate{n}"] * methods[-1][3]
    return methods, " ".join(flags)


@pytest.mark.parametrize("seed", range(50))
def test_any_method_and_cut_off_for_each_order(seed, srilm, write, sentences, assert_same):
    generator = random.Random(seed)
    order, unk = generator.randint(1, 4), generator.choice(["<unk>", "<unk>", "<UNK>", "w1"])
    methods, flags = random_methods(generator, order)
    lines = [line.replace("w2 ", "<unk> ") for line in sentences(120, generator.choice([3, 200, 200]), seed)]
    lines = [generator.choice(["{}"] * 4 + ["<s> {} </s>", "<s> {}", ""]).format(line) for line in lines]
    vocabulary = generator.choice([None, [f"w{n}" for n in range(250) if n % 7 != 3]])
    is_open, at_end, no_sos, no_eos, sort = (
        generator.random() < share for share in (0.5, 0.3, 0.2, 0.2, 0.5)
    )
    flags += " -unk" * is_open + " -kn-modify-counts-at-end" * at_end + " -sort" * sort
    flags += " -no-sos" * no_sos + " -no-eos" * no_eos + " -vocab words" * bool(vocabulary)
    write("text", lines)
    write("words", vocabulary or [])
    counts = reference.count(lines, order, vocabulary, unk, not no_sos, not no_eos)
    command = f"ngram-count -text text -order {order} -map-unk {unk} {flags} -lm model.gz"
    try:
        wanted = reference.estimate(counts, methods, vocabulary or (), unk, is_open, at_end)
    except ArithmeticError:
        assert "cannot be estimated" in srilm(command, status=1).err
        return
    srilm(command)
    assert_same("model.gz", wanted)
    found = reference.read(Path("model.gz"))
    assert not sort or list(found) == sorted(found, key=lambda ngram: (len(ngram), ngram))
    tokens = [ngram for ngram in found if len(ngram) == 1]
    for history in [(), *generator.sample(sorted(found), 5)]:
        total = sum(reference.probability(found, history[: order - 1] + token) for token in tokens)
        assert total == pytest.approx(1, abs=1e-5)


def test_defaults_and_that_a_digit_wins(srilm, write, sentences, assert_same):
    write("text", sentences(200))
    counts = reference.count(sentences(200), 3)
    srilm("ngram-count -text text -lm model")
    assert_same(
        "model", reference.estimate(counts, [("katz", 1, 1, 0), ("katz", 7, 1, 0), ("katz", 7, 2, 0)])
    )
    srilm("ngram-count -text text -addsmooth1 1 -kndiscount -interpolate -lm model")
    methods = [("addsmooth", 1, 1, 1), ("kndiscount", 0, 1, 1), ("kndiscount", 0, 2, 1)]
    assert_same("model", reference.estimate(counts, methods))


def test_flags_without_a_digit_serve_the_orders_above_nine(srilm, write):
    write("text", ["a b c d e f g h i j"])
    assert "ngram 10=0\n" in srilm("ngram-count -text text -order 10 -wbdiscount -lm -").out
    assert (
        "ngram 9=3\nngram 10=3\n" in srilm("ngram-count -text text -order 10 -wbdiscount -gtmin 1 -lm -").out
    )
    assert "above order 9" in srilm("ngram-count -text text -gtmin 1").err


def test_katz_without_a_threshold_is_maximum_likelihood(srilm, write, assert_same):
    """The values are those of a published run of SRILM, but for its rounding noise in one weight."""
    write("text", ["a a b c"])
    assert "\nngram 3=0\n" in (model := srilm("ngram-count -text text -lm -").out)
    assert "-99\t<s>\t-99\n-0.39794\ta\t-99\n-0.69897\tb\t-99\n" in model
    assert srilm("ngram-count -text text -lm model -debug 1").err.startswith("writing 5 1-grams\nwriting 5 2")
    assert model.endswith("0\tc </s>\n\n\\3-grams:\n\n\\end\\\n")


def test_interpolation_without_cut_offs_is_train(srilm, corpus, entries, assert_same):
    srilm(f"ngram-count -text {corpus} -unk -kndiscount -interpolate -gt3min 1 -lm model")
    found, wanted = reference.read(Path("model")), entries(statnlp.train(corpus))
    assert found.keys() == wanted.keys()
    for ngram in found.keys() - {("<s>",)}:
        assert (found[ngram][0], found[ngram][1] or 0) == pytest.approx(wanted[ngram], abs=1e-5)


@pytest.mark.parametrize("unk", ["<unk>", "[oov]"])
@pytest.mark.parametrize("limit", [False, True])
def test_counts_and_text_add_up(limit, unk, srilm, write, sentences):
    first, second, words = sentences(60, seed=1), sentences(60, seed=2), [f"w{n}" for n in range(30)]
    write("first", first)
    write("second", second)
    write("words", words)
    srilm("ngram-count -text first -order 4 -write counts.gz")
    assert counts_in(gzip.decompress(Path("counts.gz").read_bytes()).decode()) == reference.count(first, 4)
    read = reference.count(first, 3, words, unk)
    wanted = reference.count(second, 3, words, unk)
    wanted.update({ngram: count for ngram, count in read.items() if not (limit and unk in ngram)})
    flags = f"-vocab words -map-unk {unk}" + " -limit-vocab" * limit
    found = counts_in(srilm(f"ngram-count -read counts.gz -text second {flags} -sort").out)
    assert list(found.items()) == sorted(wanted.items())


def test_a_model_from_counts_is_that_from_their_text(srilm, corpus):
    srilm(f"ngram-count -text {corpus} -write counts")
    flags = "-kndiscount -lm -"
    assert srilm(f"ngram-count -read counts {flags}").out == srilm(f"ngram-count -text {corpus} {flags}").out


@pytest.mark.parametrize(
    ("files", "method"),
    [
        ("-kn1 k1 -kn2 k2 -kn3 k3", "-kndiscount"),
        ("-kn k", "-kndiscount"),
        ("-kn k -kndiscount", "-kndiscount"),
        ("-ukndiscount -kn k", "-ukndiscount"),
        ("-gt1 g1 -gt2 g2 -gt3 g3", ""),
    ],
)
def test_constants_are_saved_and_read_with_their_cut_offs(files, method, srilm, write, sentences):
    write("text", sentences(200))
    assert not srilm(f"ngram-count -text text -gt3min 1 {files}").out
    wanted = srilm(f"ngram-count -text text -gt3min 1 {method} -interpolate -lm -").out
    assert srilm(f"ngram-count -text text {files} -interpolate -lm -").out == wanted


def test_constants_that_are_edited_by_hand_serve_every_order(srilm, write):
    write("text", ["a b a"])
    write("k", ["# one discount", "mincount 1", "discount1 0.5"])
    srilm("ngram-count -text text -order 2 -ukndiscount -kn k -lm model")
    model = reference.read(Path("model"))
    assert 10 ** model["a", "b"][0] == pytest.approx((1 - 0.5) / 2)
    assert 10 ** model["a",][0] == pytest.approx((2 - 0.5) / 4 + 1.5 / 4 / 3)
    assert "no discount2" in srilm("ngram-count -text text -kn k -lm model", 1).err


@pytest.mark.parametrize(
    ("name", "least", "markers"),
    [("katz", 2, True), ("wbdiscount", 2, True), ("katz", 1, False), ("ukndiscount", 1, False)],
)
def test_a_model_from_counts_with_cut_offs_or_without_markers(
    name, least, markers, srilm, write, sentences, assert_same
):
    counts = reference.count(sentences(300), 3, sos=markers, eos=markers)
    counts = {ngram: count for ngram, count in counts.items() if count >= least or len(ngram) == 1}
    write("counts", [f"{' '.join(ngram)}\t{count}" for ngram, count in counts.items()])
    srilm(f"ngram-count -read counts {f'-{name}' * (name != 'katz')} -gt1max 7 -gt3min 1 -lm model")
    assert_same("model", reference.estimate(counts, [(name, 7, 1, False)] * 3))


def test_written_counts(srilm, write, sentences):
    write("text", [*sentences(50), "<s> </s>"])
    counts = reference.count([*sentences(50), "<s> </s>"], 3)
    srilm("ngram-count -text text -write1 one -write two -write-order 2")
    for order, name in enumerate(("one", "two"), 1):
        assert counts_in(Path(name).read_text()) == {g: c for g, c in counts.items() if len(g) == order}
    assert counts_in(srilm("ngram-count -text text -kndiscount -write -").out) == reference.adjusted(
        counts, 3
    )
    write("text", ["a b", "<s> b </s>"])
    bare = srilm("ngram-count -text text -order 1 -no-sos -no-eos").out
    assert bare == "</s>\t1\n<s>\t1\na\t1\nb\t2\n"


def test_files_as_users_save_them(srilm):
    Path("clean").write_bytes(b"caf\xe9 au lait\nau lait\n")
    Path("clean.words").write_bytes(b"caf\xe9\nau\n")
    Path("odd").write_bytes(b"\xef\xbb\xbfCAF\xe9  au\tLait\r\n\r\nAU lait")
    Path("odd.words").write_bytes(b"\xef\xbb\xbfCaf\xe9 1\r\n\r\n au 2")
    clean = srilm("ngram-count -text clean -vocab clean.words -unk -wbdiscount -lm -")
    assert "caf\xe9 au" in clean.out
    assert srilm("ngram-count -text odd -vocab odd.words -tolower -unk -wbdiscount -lm -") == clean
    Path("counts").write_text(srilm("ngram-count -text odd").out, "latin-1")
    assert srilm("ngram-count -read counts -vocab odd.words -tolower -unk -wbdiscount -lm -") == clean


def test_spilling_and_small_tasks_change_nothing(srilm, write, sentences, tune):
    write("text", sentences(150))
    write("words", [f"w{n}" for n in range(1, 150)])
    command = "ngram-count -text text -vocab words -order 4 -no-eos -ukndiscount -sort -lm -"
    wanted = srilm(command).out, srilm(f"{command} -unk").out
    tune(task_rows=150, column_bytes=0, table_bytes=0)
    assert (srilm(command).out, srilm(f"{command} -unk").out) == wanted


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-maxent", 2, "-maxent is not supported"),
        ("-kn absent", 1, "absent"),
        ("-kn text", 1, "not a number"),
        ("-kn text -wbdiscount", 2, "two methods"),
        ("-kndiscount10", 2, "-kndiscount10 is not supported"),
        ("-kndiscount -wbdiscount", 2, "two methods"),
        ("-cdiscount -1", 2, "at least 0"),
        ("-order 0", 2, "order must be"),
        ("-gt3min", 2, "-gt3min: expected one argument"),
        ("-write text", 2, "also an input"),
        ("-kndiscount", 1, "no 1-gram has a count of 2"),
        ("-write ./model", 2, "two outputs"),
        ("-read - -vocab -", 2, "read only once"),
        ("-vocab absent", 1, "absent"),
    ],
)
def test_refusals_leave_no_file(flags, status, message, srilm, write):
    write("text", ["a b c"])
    assert message in srilm(f"ngram-count -text text -lm model {flags}", status).err
    assert [path.name for path in Path().iterdir()] == ["text"]


def test_kaldi_loads_every_entry(srilm, write, sentences):
    pytest.importorskip("kaldilm")
    words = [f"w{n}" for n in range(1, 220)]
    write("text", sentences(300))
    write("words", words)
    write("symbols", [f"{word} {n}" for n, word in enumerate(["<eps>", *words, "#0", "<s>", "</s>"])])
    srilm(
        "ngram-count -text text -vocab words -order 4 -kndiscount -gt2min 3 -gt4min 1 -prune 1e-4 -lm model"
    )
    script = (
        "import kaldilm; print(kaldilm.arpa2fst('model', disambig_symbol='#0', read_symbol_table='symbols'))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "4-grams" in done.stderr and "skipped" not in done.stderr
    assert done.stdout.count("\n") > len(reference.read(Path("model"))) / 2


def test_every_file_of_a_folder_is_read(srilm, write):
    Path("texts").mkdir()
    write("texts/1", ["a b"])
    write("texts/2", ["b c"])
    counts = counts_in(srilm("ngram-count -text texts -order 1").out)
    assert counts == {("<s>",): 2, ("</s>",): 2, ("a",): 1, ("b",): 2, ("c",): 1}


@pytest.mark.parametrize(
    "command",
    [
        "ngram-count -read counts -lm counts",
        "ngram-count -read counts -write1 counts",
        "ngram-count -read counts -write-vocab counts",
        "ngram -lm model -write-vocab model",
        "ngram -lm list -read-mix-lms -write-lm list",
    ],
)
def test_an_input_is_replaced_only_by_its_own_kind(srilm, write, command):
    write("text", ["a b c"])
    write("list", ["model"])
    srilm("ngram-count -text text -write counts")
    srilm("ngram-count -text text -read counts -write counts -lm model")
    srilm("ngram -lm model -write-lm model")
    assert "also an input" in srilm(command, 2).err
    assert counts_in(Path("counts").read_text())["a", "b"] == 2


def test_counts_may_stop_short_of_the_order_unless_a_model_needs_it(srilm, write):
    write("text", ["a b c", "b c"])
    write("words", ["a", "b"])
    srilm("ngram-count -text text -order 2 -write counts")
    for flags in ("-sort", "-vocab words", "-write-vocab -", "-write3 -", "-kndiscount -write -"):
        assert srilm(f"ngram-count -read counts {flags}") == srilm(f"ngram-count -text text -order 2 {flags}")
    assert srilm("ngram-count -read counts -lm -").out == srilm("ngram-count -text text -order 2 -lm -").out
    for flags in ("-kndiscount -lm model", "-text text"):
        assert "-order 2" in srilm(f"ngram-count -read counts {flags}", 2).err
    write("cut", Path("counts").read_text().splitlines()[:-1])
    assert "cut off" in srilm("ngram-count -read cut", 1).err
