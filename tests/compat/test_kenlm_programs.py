"""KenLM's programs and their stand-ins get the same command lines, most of them drawn at random.

Both must take or refuse a line, and leave the same on standard output and in files.
"""

import gzip
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

import statnlp
from statnlp._cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
ROUNDS = int(os.environ.get("STATNLP_TEST_ROUNDS", 40))


class Outcome(NamedTuple):
    is_taken: bool
    out: bytes
    err: bytes
    files: dict  # those that were written or changed


@pytest.fixture(scope="module")
def inputs(sentences, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("inputs"), sentences(120, 30)
    # lmplz miscounts the n-grams that end with the last new word, unless that word occurs once.
    (folder / "text").write_text("\n".join([*lines, "w1 <noise> w2", "w0 <noise>", "finis\n"]))
    (folder / "probe").write_text("\n".join([*lines[:8], "w0 zz w1 <UNK> w2 <unk> !!UNK", "", "zz\n"]))
    (folder / "lists").write_text("\n".join(["", *lines[:4], " \t", "w0 w9 zz\r", "w1\tw2"]))
    for order in (1, 2, 3):
        statnlp.train(folder / "text", order, smoothing="witten-bell", out=folder / f"{order}.arpa")
    statnlp.convert(folder / "3.arpa", out=folder / "closed.arpa", write_unk="none")
    statnlp.convert(folder / "3.arpa", out=folder / "3.klm", format="kenlm-trie")
    rows = [line.split("\t") for line in (folder / "3.arpa").read_text().splitlines() if "\t" in line]
    (folder / "counts").write_text("".join(f"{row[1]}\t7 w0\n" for row in rows) + "w0 w1\n")
    return folder


@pytest.fixture
def ours(inputs, tmp_path, monkeypatch, capfdbinary):
    def call(arguments, stdin):
        folder = fresh(inputs, tmp_path / "ours")
        monkeypatch.chdir(folder)
        capfdbinary.readouterr()
        with open(stdin) as file:
            monkeypatch.setattr(sys, "stdin", file)
            status = run(arguments)
        return Outcome(status == 0, *capfdbinary.readouterr(), changes(inputs, folder))

    return call


@pytest.fixture
def theirs(inputs, tmp_path, peer):
    def call(arguments, stdin):
        folder = fresh(inputs, tmp_path / "theirs")
        with open(folder / stdin) as file:
            command = [peer(arguments[0]), *arguments[1:]]
            done = subprocess.run(command, stdin=file, capture_output=True, cwd=folder, timeout=60)
        return Outcome(done.returncode == 0, done.stdout, done.stderr, changes(inputs, folder))

    return call


def fresh(inputs, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(inputs, folder)


def changes(inputs, folder):
    before = {path.name: path.read_bytes() for path in inputs.iterdir()}
    after = {path.name: path.read_bytes() for path in folder.iterdir()}
    return {name: content for name, content in after.items() if before.get(name) != content}


def drawn(generator, needed, sound, unsound):
    """One of each group that is `needed`, a few `sound` phrases and sometimes an `unsound` one, shuffled."""
    phrases = [*map(generator.choice, needed), *generator.sample(sound, generator.randint(0, 3))]
    phrases += generator.sample(unsound, generator.random() < 0.25)
    generator.shuffle(phrases)
    return shlex.split(" ".join(phrases))


def phrases(text):
    return [phrase.strip() for phrase in text.split("|")]


def compare(ours, theirs, cases, alike):
    taken = 0
    for arguments, stdin in cases:
        mine, real = ours(arguments, stdin), theirs(arguments, stdin)
        told = f"{shlex.join(arguments)} < {stdin}\n{mine.err.decode()}\n{real.err[-300:].decode()}"
        if b"more than once" in real.err:  # lmplz takes no flag twice, where we let the last one win.
            continue
        assert mine.is_taken == real.is_taken, told
        if real.is_taken:
            taken += 1
            assert mine.files.keys() == real.files.keys() and alike(mine, real), told
        else:
            assert mine.err and not mine.out and not mine.files, told
    assert len(cases) / 4 < taken < len(cases)


def entries(arpa):
    rows = [line.split(b"\t") for line in arpa.splitlines() if b"\t" in line]
    return {(row[1], at): max(-99, float(row[at])) for row in rows for at in range(0, len(row), 2)}


def test_lmplz(ours, theirs):
    needed = [
        phrases("-o 3 | -o3 | --order=2 | --o 4 | --ord +3 | -o 02"),
        phrases("-S 40M | -S40000 | --mem=41943040b | --memory '4e1 M' | -S +40000k"),
        phrases(
            "--discount_fallback | --d | --disc .4 1e0 | --discount_fallback=0.3 1 2 | --di 0.2 --di 0.9"
        ),
    ]
    sound = phrases(
        """- | stray | . | --prune 0 1 | --p=0 0 1 | --pr +0 --pr -1 | --prune 1 | --skip | --renumber
        | --interpolate_unigrams | --interp False | --interpolate_unigrams=ON | --interp 0 --interp
        | --text text | --tex=text | --arpa out | --a out.klm | --arpa --verbose_header | -T . | -T./x | -T ''
        | -T --skip | --limit lists | --limit_vocab_file '' | --vocab_p 99 | --vocab_e 500 | --verbose_header
        | --block 3 | --minimum_block 1k | --sort_block=1M | -- --stray"""
    )
    unsound = phrases(
        """--v 5 | --inter | -x | --Order 3 | -o=3 | --text= | --skip=1 | --prune | --prune 1 0 | -T -h
        | --prune 0 -1 | --prune 0.5 | --interp maybe | --d 9 | --vocab_pad 1_0 | --sort_block big
        | --block 2.5 | --vocab_pad 1e3 | --text absent | -S"""
    )

    def alike(mine, real):
        pairs = [(mine.out, real.out), *((mine.files[name], real.files[name]) for name in real.files)]
        return all(entries(a) == pytest.approx(entries(b), abs=5e-6) and a[:6] == b[:6] for a, b in pairs)

    generator = random.Random(0)
    lines = [["lmplz", *drawn(generator, needed, sound, unsound)] for _ in range(ROUNDS)]
    # With -S after --, lmplz would take most of the memory.
    lines = [line for line in lines if "--" not in line[:-2]]
    compare(ours, theirs, [(line, "text") for line in lines], alike)


def test_build_binary(ours, theirs, peer, inputs, tmp_path):
    sound = phrases(
        """-s | -T -s | -t . | -Tx | -m 50 | -S 10M | -S1% | -u -1e2 | -u-7.5 | -u ' -0x1p3' | -u '' | -siv
        | -vq8 | -q 8 | -q 4 -b 1 | -q 1 | -b 3 -q 5 | -q +6 -q 264 | -a 22 | -a '' | -a -1 | -a 300 | -p 1.2
        | -p2e0 | -w after | -wmmap | -r '1.arpa 2.arpa' | -i"""
    )
    unsound = phrases(
        """-x | --trie | -q 8.0 | -q 0 | -q 26 | -b 8 | -p 1 | -p 1.00000001 | -u '1 ' | -m 1G | -S x | -w x
        | -r ''"""
    )

    def scores(content):
        (tmp_path / "built").write_bytes(content)
        text = (inputs / "probe").read_bytes()
        printed = subprocess.run([peer("query"), tmp_path / "built"], input=text, capture_output=True).stdout
        return printed.replace(b" -0\t", b" 0\t")

    def alike(mine, real):
        if not real.files:  # the table of sizes
            return (mine.out, mine.err) == (real.out, real.err)
        a, b = (next(iter(each.files.values())) for each in (mine, real))
        # KenLM's probing file does not count an <unk> that it had to add.
        is_same = a == b or (b"missing <unk>" in real.err and scores(a) == scores(b) != b"")
        return is_same and mine.out == real.out == b"" and mine.err.endswith(b"SUCCESS\n")

    generator, cases = random.Random(0), []
    for _ in range(2 * ROUNDS):
        flags = [drawn(generator, [], sound, unsound), shlex.split(generator.choice(["", "", *sound]))]
        kind = generator.choice(["trie", "trie", "trie", "probing", "", "", "other"]).split()
        source = generator.choice(["3.arpa", "2.arpa", "closed.arpa"])
        source = "3.arpa" if "-r" in flags[0] + flags[1] else source
        target = generator.choice(["out", "out.arpa", "out.lm", "out.klm.gz", "out.xlsx", ""]).split()
        cases.append((["build_binary", *flags[0], *kind, *flags[1], source, *target], "probe"))
    compare(ours, theirs, cases, alike)


def test_query(ours, theirs):
    models = phrases("3.arpa | 3.klm | 2.arpa | closed.arpa")
    sound = phrases(
        "-n | -b | -bn | -v word | -vsentence | -v summary | -v 0 | -nv1 | -v 2 | -l lazy | -lread"
    )
    unsound = phrases("-v 3 | -v words | -v -n | -l x | -s | -w | --null | probe | -")
    generator = random.Random(0)
    cases = [(["query", *drawn(generator, [models], sound, unsound)], "probe") for _ in range(ROUNDS)]
    compare(ours, theirs, cases, lambda mine, real: mine.out == real.out)


def test_filter(ours, theirs):
    modes = phrases("single | union | union | multiple | copy")
    sound = phrases("context | context | arpa | union | threads:+1 | batch_size:6000")
    unsound = phrases("threads:0 | threads:x | batch_size:0 | Single | -x | model:3.arpa")
    generator, cases = random.Random(0), []
    for _ in range(2 * ROUNDS):
        # With more threads, filter loses the last lines of a raw file.
        model, format = generator.choice([("3.arpa", []), ("2.arpa", []), ("counts", ["raw", "threads:1"])])
        choices = [(f"model:{model}", "lists"), (model, "lists"), ("vocab:lists", model), (model, "text")]
        named, stdin = generator.choice([*choices, (f"lm:{model}", "lists")])
        flags = drawn(generator, [modes], sound, unsound)
        if stdin != "text" or "multiple" not in flags:
            cases.append((["filter", *flags, *format, named, "out"], stdin))
    compare(ours, theirs, cases, lambda mine, real: (mine.out, mine.files) == (real.out, real.files))


@pytest.mark.parametrize("both", ["<UNK> first", "<unk> first"])
def test_capital_unk_is_the_unknown_word(ours, theirs, inputs, tmp_path, both):
    lines = [line.replace("w3", "<UNK>").replace("w4", "!!UNK") for line in (inputs / "text").open()]
    statnlp.train([line for line in lines if "<UNK>" in line.split()], 3, out=tmp_path / "m.arpa")
    if both == "<UNK> first":
        swapped = re.sub("<unk>|<UNK>", lambda found: found[0].swapcase(), (tmp_path / "m.arpa").read_text())
        (tmp_path / "m.arpa").write_text(swapped)
    query = ["query", "-v", "1"]
    expected = theirs([*query, str(tmp_path / "m.arpa")], "probe").out
    assert ours([*query, str(tmp_path / "m.arpa")], "probe").out == expected
    for kind in ("probing", "trie"):
        assert ours(["build_binary", kind, str(tmp_path / "m.arpa"), str(tmp_path / kind)], "probe").is_taken
        assert theirs([*query, str(tmp_path / kind)], "probe").out == expected


@pytest.mark.parametrize("kind", ["probing", "trie"])
def test_a_model_without_sentence_markers(ours, theirs, tmp_path, kind):
    lines = ["-1.5\t<unk>\t-0.25", "-0.5\tw0\t-0.125", "-0.75\tw1", "", "\\2-grams:", "-0.25\tw0 w1"]
    arpa = "\n".join(["\\data\\", "ngram 1=3", "ngram 2=1", "", "\\1-grams:", *lines, "", "\\end\\", ""])
    (tmp_path / "m.arpa").write_text(arpa)
    totals = []
    for tool in (ours, theirs):
        assert tool(
            ["build_binary", "-s", kind, str(tmp_path / "m.arpa"), str(tmp_path / "m")], "probe"
        ).is_taken
        totals.append(theirs(["query", "-v", "sentence", str(tmp_path / "m")], "probe").out.split()[1::4])
    assert totals[0] == totals[1] != []


@pytest.mark.parametrize(
    ("line", "stdin", "cause"),
    [
        ("lmplz -o 2 -S 40M --d=0.5 --skip text", "probe", "would not be read"),
        ("lmplz -o 2 -S 40M --d --text text lists", "probe", "would not be read"),
        ("lmplz -o 2 -S 40M --d --skip --text 3.arpa --arpa text", "probe", "swapped"),
        ("build_binary 2.arpa 3.arpa", "probe", "swap"),
        ("build_binary trie 3.klm 3.arpa", "probe", "swap"),
        ("build_binary -r 'absent absent' -r '1.arpa 2.arpa' 3.arpa out", "probe", "more than once"),
        ("filter single 3.arpa lists", "lists", "also an input"),
    ],
)
def test_we_refuse_where_kenlm_drops_input_or_a_file_is_at_stake(ours, theirs, line, stdin, cause):
    mine = ours(shlex.split(line), stdin)
    assert not mine.is_taken and not mine.files and cause in mine.err.decode()
    assert theirs(shlex.split(line), stdin).is_taken


def test_we_score_the_last_line_that_query_drops(ours, theirs, tmp_path):
    (tmp_path / "open").write_text("w0 w1\nw2 zz")
    (tmp_path / "closed").write_text("w0 w1\nw2 zz\n")
    line = ["query", "3.arpa"]
    assert ours(line, tmp_path / "open").out == theirs(line, tmp_path / "closed").out
    assert theirs(line, tmp_path / "open").out.count(b"Total") == 1


@pytest.mark.parametrize(
    "line",
    [
        "lmplz -o 2 -S 40M --d --collapse_values",
        "lmplz -o 2 -S 40M --d --intermediate out",
        "build_binary -u 5 closed.arpa out",
        "filter union phrase 3.arpa out",
    ],
)
def test_what_would_change_the_result_is_refused(ours, theirs, line):
    assert theirs(line.split(), "text").is_taken and not ours(line.split(), "text").is_taken


@pytest.mark.parametrize(
    "line",
    [
        "lmplz -o 5 -S 40M --text lists",
        "lmplz -o 2 -S 0.5g --d",
        "lmplz -o 2 -S 1M --d",
        "lmplz -o 2 -o 3 -S 40M --d",
        "lmplz -o 2 -S 40M --d --prune 0 ''",
        "build_binary -T absent/x trie 3.arpa out",
        "query 1.arpa",
        "query --help",
    ],
)
def test_we_take_some_lines_whose_meaning_is_clear(ours, theirs, line):
    assert ours(shlex.split(line), "text").is_taken and not theirs(shlex.split(line), "text").is_taken


def test_lmplz_reads_all_the_text_that_is_named(ours, inputs, tmp_path):
    (tmp_path / "both").write_bytes((inputs / "text").read_bytes() + (inputs / "lists").read_bytes())
    joined = ours(["lmplz", "-o", "2", "--text", "text", "--text", "lists"], "probe")
    assert joined.out == ours(["lmplz", "-o", "2"], tmp_path / "both").out != b""
    assert ours(["lmplz", "-o", "2", "text"], "text").out == ours(["lmplz", "-o", "2"], "text").out != b""


@pytest.mark.parametrize("name", ["m.arpa.gz", "m.slm"])
def test_build_binary_keeps_any_model_of_another_format(ours, inputs, tmp_path, name):
    statnlp.convert(inputs / "3.arpa", out=tmp_path / name)
    before = (tmp_path / name).read_bytes()
    assert not ours(["build_binary", "3.klm", str(tmp_path / name)], "probe").is_taken
    assert (tmp_path / name).read_bytes() == before
    assert ours(["build_binary", "2.arpa", "3.klm"], "probe").files.keys() == {"3.klm"}


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_query_heeds_only_the_tokenizer_of_our_binary_files(ours, tmp_path, tokenizer):
    text = ["The boat, they said, sank.", "Ça va, they said."]
    model = statnlp.train(text, 3, smoothing="witten-bell", tokenizer=tokenizer, lowercase=True)
    (tmp_path / "raw").write_bytes("\ufeffThe BOAT sank.\r\n\nça va!".encode())
    (tmp_path / "latin").write_bytes(b"the boat\n\xe7a va\n")

    def query(name, stdin="raw"):
        model.save(tmp_path / name)
        return ours(["query", "-v", "sentence", str(tmp_path / name)], tmp_path / stdin)

    expected = list(map(model.with_unk_penalty(0).score, ["The BOAT sank.", "", "ça va!"]))
    assert list(map(float, query("m.slm").out.split()[1::4])) == pytest.approx(expected)
    assert b"line 2" in query("m.slm", "latin").err
    assert query("m.arpa").out.split()[3] == query("m.klm").out.split()[3] == b"3"


def test_filter_and_build_binary_pass_the_tokenizer_on(ours, tmp_path):
    paths = [str(tmp_path / name) for name in ("m.arpa", "copy.arpa", "copy.bin")]
    model = statnlp.train(["The boat, they said, sank."], 2, tokenizer="words", lowercase=True, out=paths[0])
    assert ours(["filter", "copy", *paths[:2]], "probe").is_taken
    assert ours(["build_binary", *paths[1:]], "probe").is_taken
    for path in paths:
        assert statnlp.load(path).score("THE boat, sank.") == pytest.approx(model.score("the boat , sank ."))


@pytest.mark.parametrize("line", ["query {}", "build_binary {} out", "filter copy {} out"])
def test_errors_advise_no_flag_of_another_command(ours, inputs, tmp_path, line):
    arpa = (inputs / "2.arpa").read_text()
    for content in (arpa.encode("utf-16"), arpa.encode("utf-16-le"), gzip.compress(arpa.encode())[:-99]):
        (tmp_path / "bad").write_bytes(content)
        mine = ours(line.format(tmp_path / "bad").split(), "probe")
        assert not mine.is_taken and not re.search(rb"\s--\w", mine.err)
