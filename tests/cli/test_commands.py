"""train, count, evaluate, convert and info, and the conventions of the command line."""

import gzip
import json
import math
import os
from dataclasses import asdict

import pytest

import statnlp
from statnlp._cli.main import COMMANDS, _with_flags, run
from statnlp._cli.printing import print_json

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture
def call(corpus, capsys, monkeypatch):
    """Runs a command line in this process, beside corpus.txt and its model.slm."""
    monkeypatch.chdir(corpus.parent)
    statnlp.train(corpus, out="model.slm")

    def call(line, status=0):
        assert run(line.split(" ")) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_in_its_help(name, call):
    assert f"  {name} " in call("--help").out
    assert f"statnlp {name}" in call(f"{name} --help").out.partition("Example")[2]


def test_version(cli):
    assert cli("--version").stdout == f"statnlp {statnlp.__version__}\n"


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("-o 4 --prune 0,0,1 --threads 1", {"order": 4, "prune": (0, 0, 1)}),
        ("--order 2 --min-count 3 -S 1G -T .", {"order": 2, "min_count": 3}),
        ("--vocab-size 20 --smoothing modified-kneser-ney", {"vocab_size": 20}),
        ("--vocab words.txt", {"vocab": ["w1", "w2"]}),
        ("--tokenizer chars --lowercase --unk w3", {"tokenizer": "chars", "lowercase": True, "unk": "w3"}),
    ],
)
def test_train_writes_what_the_library_does(line, options, call, corpus, tmp_path):
    (tmp_path / "words.txt").write_text("w1\nw2\n")
    printed = json.loads(call(f"train corpus.txt --out cli.slm --json {line}").out)
    model = statnlp.train(corpus, out="library.slm", **options)
    assert (tmp_path / "cli.slm").read_bytes() == (tmp_path / "library.slm").read_bytes()
    assert printed["ngram_counts"] == list(model.ngram_counts)


def test_reading_options_reach_the_text(call, corpus, tmp_path):
    (tmp_path / "other").write_text(json.dumps({"body": corpus.read_text()}), encoding="utf-16")
    call("train other --encoding utf-16 --field body --out other.slm")
    assert (tmp_path / "other.slm").read_bytes() == (tmp_path / "model.slm").read_bytes()


def test_counts_stand_in_for_text(call, corpus, tmp_path):
    assert json.loads(call("count corpus.txt --out counts --json").out)["sentences"] == 500
    facts = json.loads(call("info counts --check --json").out)
    assert (facts["kind"], facts["tokens"]) == ("n-gram counts", len(corpus.read_text().split()) + 500)
    call("train counts --out counted.slm")
    assert (tmp_path / "counted.slm").read_bytes() == (tmp_path / "model.slm").read_bytes()
    assert json.loads(call("count counts corpus.txt --out counts --json").out)["sentences"] == 1000


def test_evaluate_prints_the_librarys_figures(call, corpus):
    expected = statnlp.load("model.slm").evaluate([corpus, corpus])
    assert json.loads(call("evaluate model.slm corpus.txt corpus.txt --json").out) == asdict(expected)
    assert f" {expected.perplexity:.4f}\n" in call("evaluate model.slm corpus.txt").out


def test_convert_keeps_the_scores_and_stores_a_tokenizer(call):
    call("convert model.slm --out model.arpa.gz")
    call("convert model.arpa.gz --lowercase --out back.slm")
    assert statnlp.load("back.slm").score("W1 W2") == statnlp.load("model.slm").score("w1 w2")
    facts = json.loads(call("info model.arpa.gz --json").out)
    assert (facts["format"], facts["ngram_counts"]) == ("arpa", list(statnlp.load("model.slm").ngram_counts))


def test_info_check_finds_damage_that_loading_does_not(call, tmp_path):
    assert "passed" in call("info model.slm --check").out
    content = bytearray((tmp_path / "model.slm").read_bytes())
    content[-200] ^= 1
    (tmp_path / "bad.slm").write_bytes(content)
    assert "modified-kneser-ney" in call("info bad.slm").out
    assert "bad.slm is damaged" in call("info bad.slm --check", 1).err


def test_text_and_models_pass_through_pipes(cli, corpus):
    arpa = cli("train", "-", "--out", "-", stdin=gzip.compress(corpus.read_bytes())).stdout
    assert arpa.startswith("\\data\\\n")
    result = json.loads(cli("evaluate", "-", corpus, "--json", stdin=arpa).stdout)
    assert result == asdict(statnlp.train(corpus).evaluate(corpus))


def test_counts_on_standard_output_come_without_a_summary(cli, corpus, tmp_path):
    statnlp.count(corpus, out=tmp_path / "counts")
    assert cli("count", corpus, "--out", "-", binary=True).stdout == (tmp_path / "counts").read_bytes()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("trian", 2, "No such command"),
        ("train corpus.txt", 2, "--out"),
        ("train corpus.txt -o m.arpa", 2, "--out names the output"),
        ("train corpus.txt --out m -o 33", 2, "1 to 32"),
        ("train corpus.txt --out m --prune 0 0 1", 2, "--prune 0,0,1"),
        ("train corpus.txt --out m --prune 0;1", 2, "commas"),
        ("train corpus.txt --out m --min-count 2 --vocab-size 9", 2, "only one"),
        ("train corpus.txt --out m -S lots", 2, "lots"),
        ("train corpus.txt --out - --json", 2, "standard output"),
        ("train corpus.txt --out ./corpus.txt", 2, "also an input"),
        ("count corpus.txt --out corpus.txt", 2, "also an input"),
        ("train absent.txt --out m", 1, "absent.txt"),
        ("train corpus.txt --out absent/m", 1, "create its folder"),
        ("evaluate model.slm absent.txt", 1, "absent.txt"),
        ("evaluate corpus.txt model.slm", 1, "corpus.txt"),
        ("eval model.slm corpus.txt", 2, "the nearest is 'evaluate'"),
        ("evaluate - -", 2, "MODEL and TEXT cannot both be standard input"),
        ("score - -", 2, "cannot both be standard input"),
        ("score model.slm /dev/stdin --minus -", 2, "cannot both be standard input"),
        ("count corpus.txt - --vocab -", 2, "--vocab and TEXT cannot both be standard input"),
        ("train - --read-counts - --out m", 2, "cannot both be standard input"),
        ("compare corpus.txt --test - --heldout -", 2, "cannot both be standard input"),
        ("classify predict - -", 2, "cannot both be standard input"),
        ("cluster corpus.txt -k 2 --json --save /dev/stdout", 2, "--json and --save - would both write"),
        ("evaluate model.slm corpus.txt --lowercase", 2, "leave out --lowercase"),
        ("evaluate model.slm corpus.txt --tokenizer chars", 2, "tokenizer stored in model.slm"),
        ("convert absent --out .", 1, "cannot write ."),
        ("info .", 1, "directory"),
        ("info \x1b[2J\nname", 1, r"\x1b[2J\nname"),
    ],
    ids=ascii,
)
def test_a_fault_is_one_line_and_changes_nothing(line, status, message, call, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = call(line, status)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("statnlp: error: ")
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_warning_is_one_line_in_any_locale(cli):
    env = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    result = cli("train", "-", "--out", "m", "--quiet", stdin="é\u00a0b\n", env=env)
    assert result.stdout == ""
    assert [line[:18] for line in result.stderr.splitlines()] == ["statnlp: warning: "] * 2


def test_json_has_null_for_infinity(capsys):
    print_json({"perplexity": math.inf, "scores": (1.5, -math.inf)})
    assert json.loads(capsys.readouterr().out) == {"perplexity": None, "scores": [1.5, None]}


def test_train_and_evaluate_run_on_a_scheduler(call, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **local
    ) as cluster:
        call(f"train corpus.txt --out dask.slm -T . --scheduler {cluster.scheduler_address}")
        assert (tasks := cluster.scheduler.n_tasks) > 0
        line = "evaluate model.slm corpus.txt --json"
        assert call(f"{line} -T . --scheduler {cluster.scheduler_address}").out == call(line).out
        assert cluster.scheduler.n_tasks > tasks
    assert (tmp_path / "dask.slm").read_bytes() == (tmp_path / "model.slm").read_bytes()


@pytest.mark.parametrize(
    ("command", "message", "shown"),
    [
        ("score", "give `tokens` or `words`", "give --tokens or --words"),
        ("train", 'x; add `format="arpa"` or `fold=False`', "x; add --format arpa or --no-fold"),
        ("train", 'x; give `Corpus(format="lines")`', "x; give --text-format lines"),
        ("evaluate", "x; give `load(encoding=...)`", "x; give --model-encoding"),
        ("classify evaluate", "`folds` is too large", "--folds is too large"),
        ("train", "x; raise `memory`", "x; raise -S/--memory"),
        ("score", "x; leave out `header`, or add `json`", "x; leave out --header, or add --json"),
        ("convert", "x; save it so, or give `encoding`, or `errors`", "x; save it so"),
        ("predict", "x; raise `memory`; use `grep -v`", "x; use `grep -v`"),
    ],
)
def test_a_message_names_only_flags_that_the_command_has(command, message, shown):
    assert _with_flags(message, command.split()) == shown
