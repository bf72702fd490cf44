"""`statnlp score` and the functions beneath it."""

import csv
import gzip
import io
import json
import math
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp._core.text import format_rows
from statnlp.errors import InputError, OptionError

FIGURES = ["logprob", "tokens", "perplexity"]


@pytest.fixture
def model(corpus, tmp_path):
    return statnlp.train(corpus, out=tmp_path / "model.slm")


@pytest.fixture
def general(sentences, tmp_path):
    return statnlp.train(sentences(seed=5), order=2, out=tmp_path / "general.slm")


@pytest.fixture
def records(sentences):
    lines = sentences(300, 300, seed=2)
    texts = ["\n\n".join(lines[at : at + at % 4]) + "\n" * (at % 2) for at in range(300)]
    return [{"id": at, "text": text, "meta": {"tokens": [at], "by": "é"}} for at, text in enumerate(texts)]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def pooled(score, text):
    """As CCNet: the lines' log probabilities and lengths are summed."""
    lines = [line for line in text.split("\n") if line.strip()] or [""]
    logprob, tokens = sum(map(score, lines)), sum(len(line.split()) + 1 for line in lines)
    return [logprob, tokens, 10 ** (-logprob / tokens)]


def output_of(model, files, **options):
    stream = io.BytesIO()
    statnlp.score_files(model, files, out=stream, **options)
    return stream.getvalue().decode()


def parsed(output):
    return [json.loads(line) for line in output.split("\n")[:-1]]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_one_row_for_each_line(cli, model, ending):
    lines = ["", "w0 w1 w2", "", " w3\tunseen ", "w0"]
    rows = [
        row.split("\t")
        for row in cli("score", "model.slm", "-", stdin=ending.join(lines)).stdout.splitlines()
    ]
    expected = [pooled(model.score, line) for line in lines]
    np.testing.assert_allclose(np.array(rows, float), expected, atol=1e-6)
    found = parsed(cli("score", "model.slm", "-", "--json", stdin=ending.join(lines) + ending).stdout)
    assert [record["text"] for record in found] == lines
    np.testing.assert_allclose([[record[name] for name in FIGURES] for record in found], expected, atol=1e-6)


def test_a_threshold_keeps_plain_lines_themselves(cli, model, corpus):
    lines = corpus.read_text().splitlines()
    kept = [line for line in lines if 8 <= pooled(model.score, line)[2] <= 12]
    result = cli("score", "model.slm", corpus, "--min-perplexity", 8, "--max-perplexity", 12)
    assert 0 < len(kept) < 500 and result.stdout.splitlines() == kept
    assert f"Kept {len(kept)} of 500" in result.stderr


def test_records_keep_their_bytes_and_gain_kenlms_scores(cli, model, records, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    model.save(tmp_path / "model.arpa")
    peer = kenlm.Model(str(tmp_path / "model.arpa"))
    lines = [json.dumps(record, separators=(" ,", ":"))[:-1] + ', "exact": 1.10e0 }' for record in records]
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    cli("score", "model.slm", "in.jsonl.gz", "--out", "out.jsonl.gz")
    written = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).decode().splitlines()
    for line, result, record in zip(lines, written, records, strict=True):
        assert result.startswith(line[:-1])
        assert [json.loads(result)[name] for name in FIGURES] == pytest.approx(
            pooled(peer.score, record["text"]), rel=1e-5
        )


def test_order_holds_over_blocks_files_and_threads(model, records, tmp_path):
    many = [record | {"id": at} for at, record in enumerate(records * 30)]
    paths = [
        write_records(tmp_path / "a.jsonl", many[:7000]),
        write_records(tmp_path / "b.jsonl", many[7000:]),
    ]
    output = output_of(model, paths, threads=3)
    assert output == output_of(model, paths, threads=1)
    assert [record["id"] for record in parsed(output)] == list(range(9000))


def test_moore_lewis_difference(cli, model, general, records, tmp_path):
    path = write_records(tmp_path / "in.jsonl", records)

    def difference(text):
        pairs = zip(model.score_tokens(text), general.score_tokens(text), strict=True)
        bits = [max(a.surprisal - b.surprisal, 1 if a.oov else -math.inf) for a, b in pairs]
        return sum(bits) / len(bits)

    expected = [difference(record["text"]) for record in records]
    for documents in (path, [record["text"] for record in records]):
        scores = model.score_documents(documents, minus=general)
        np.testing.assert_allclose(scores["cross_entropy_difference"], expected, atol=1e-9)
    kept = parsed(cli("score", "model.slm", path, "--minus", "general.slm", "--max-difference", 0.1).stdout)
    assert 0 < len(kept) < 300
    assert [record["id"] for record in kept] == [at for at, bits in enumerate(expected) if bits <= 0.1]


def test_malformed_records_stop_the_run_or_are_counted(cli, model, tmp_path):
    (tmp_path / "in.jsonl").write_bytes(b'{"text": "w0"}\n\n{"text": \n{"text": "\xff"}\n{"text": "w1"}\n{}')
    (tmp_path / "out.jsonl").write_text("old")
    assert "in.jsonl, line 3" in cli("score", "model.slm", "in.jsonl", "--out", "out.jsonl", status=1).stderr
    assert (tmp_path / "out.jsonl").read_text() == "old"
    result = cli("score", "model.slm", "in.jsonl", "--skip-malformed")
    assert [record["text"] for record in parsed(result.stdout)] == ["w0", "w1"]
    assert "skipped 3" in result.stderr and "in.jsonl, line 3" in result.stderr
    wrong_field = cli("score", "model.slm", "in.jsonl", "--skip-malformed", "--field", "body", status=1)
    assert "no record" in wrong_field.stderr


def test_an_existing_field_is_never_replaced(model, tmp_path):
    path = write_records(tmp_path / "in.jsonl", [{"text": "w0"}, {"text": "w1", "tokens": ["w1"]}])
    with pytest.raises(InputError, match=r"line 2: .*'tokens'.*`prefix`"):
        output_of(model, path)
    record = parsed(output_of(model, path, prefix="lm_"))[1]
    assert (record["tokens"], record["lm_tokens"]) == (["w1"], 2)


@pytest.mark.filterwarnings("ignore:.*inside a sentence")
@pytest.mark.parametrize("as_records", [False, True])
def test_token_rows_are_those_of_score_tokens(model, tmp_path, as_records):
    texts = ["w0 w1 w0", "", '<s> w2 "\x01é\\ </s>', "w0 <s> w1 </s> w2", "</s>", "<s>", "<unk>"]
    if as_records:
        texts += ["w0\n\nw1 w2\n", "\n \n"]
        path = write_records(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    else:
        (path := tmp_path / "in.txt").write_text("\n".join(texts), encoding="utf-8")
    expected = [(line, token) for line, text in enumerate(texts, 1) for token in model.score_tokens(text)]
    table = csv.reader(output_of(model, path, tokens=True).splitlines(), delimiter="\t")
    for row, cells, (line, token) in zip(
        parsed(output_of(model, path, tokens=True, json=True)), table, expected, strict=True
    ):
        assert row == pytest.approx({"line": line, "surprisal": token.surprisal, **token._asdict()}, abs=1e-6)
        assert token.surprisal == pytest.approx(-math.log2(10**token.logprob))
        assert cells[:4] == [str(line), token.word, f"{token.surprisal:.6f}", str(token.order)]


@pytest.mark.parametrize("options", [{}, {"json": True}, {"tokens": True}, {"max_perplexity": 5}])
@pytest.mark.parametrize(("name", "content"), [("a.txt", ""), ("a.txt", "\ufeff"), ("a.jsonl", "\n\n")])
def test_an_empty_file_gives_nothing(model, tmp_path, options, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert output_of(model, tmp_path / name, **options) == ""


def test_words_stay_text_in_a_spreadsheet_and_on_a_terminal(model, tmp_path):
    (tmp_path / "in.txt").write_text("=SUM(A1) - \x1b[2J\n")
    statnlp.score_files(model, tmp_path / "in.txt", out=tmp_path / "out.tsv", tokens=True)
    rows = [row.split("\t") for row in (tmp_path / "out.tsv").read_text().splitlines()]
    assert [row[1] for row in rows] == ["'=SUM(A1)", "-", "\x1b[2J", "</s>"]
    assert all(float(row[5]) < 0 for row in rows)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "statnlp", "score", "model.slm", "in.txt", "--tokens"]
    subprocess.run(command, cwd=tmp_path, stdout=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert shown.split()[:3] == [b"line", b"word", b"bits"] and b"\\x1b[2J" in shown and b"\x1b" not in shown


def test_numbers_of_any_size_are_valid_json():
    values = [0.0, -1e-9, -0.5, 0.9999999, 123456.789, 1e12, 3.25e100, 1.7e308]
    column = np.array([*values, np.inf, np.nan])
    written = parsed(format_rows([(b"", column)], b"\n", True).decode())
    assert written[:-2] == pytest.approx(values, rel=1e-6, abs=1e-6) and written[-2:] == [None, None]


def test_wrong_options_are_refused(cli, model, corpus, records, tmp_path):
    path = write_records(tmp_path / "in.jsonl", records)
    for files, options, message in [
        (path, {"max_difference": 0}, "`minus`"),
        (path, {"max_perplexity": math.nan}, "`max_perplexity`"),
        (path, {"min_perplexity": 9, "max_perplexity": 1}, "swap"),
        (path, {"tokens": True, "minus": model}, "leave out"),
        (path, {"minus": statnlp.train(corpus, lowercase=True)}, "tokens differ"),
        (path, {"out": tmp_path / "out.parquet"}, "only from Parquet"),
        ([path, corpus], {}, "cannot share one output"),
        (["w0 w1"], {}, "score_documents"),
    ]:
        with pytest.raises(OptionError, match=message):
            statnlp.score_files(model, files, **options)
    assert "also an input" in cli("score", "model.slm", path, "--out", path, status=2).stderr


@pytest.mark.parametrize("first", ["w0", "w0\nw1"])
def test_a_word_above_the_limit_is_malformed(model, tmp_path, first):
    texts = [first, "w1 " + "x" * (2**20 + 1), "w2"]
    path = write_records(tmp_path / "in.jsonl", [{"text": text} for text in texts])
    with pytest.raises(InputError, match=r"line 2: .*longer"):
        output_of(model, path)
    with pytest.warns(statnlp.StatNLPWarning, match="skipped 1 .*line 2"):
        assert [record["text"] for record in parsed(output_of(model, path, skip_malformed=True))] == texts[
            ::2
        ]


@pytest.mark.parametrize("options", [{"max_difference": 0.1}, {"tokens": True}])
def test_an_executor_gives_the_same_bytes_and_warning(
    monkeypatch, tune, model, sentences, records, tmp_path, options
):
    tune(worker_block_bytes=4096)
    monkeypatch.chdir(tmp_path)
    content = write_records(tmp_path / "a.jsonl", [*records[:200], [], *records[200:]]).read_bytes()
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(content))
    corpus, outputs = statnlp.Corpus("a.jsonl", "b.jsonl.gz"), []
    if "max_difference" in options:
        options = options | {"minus": statnlp.train(sentences(seed=5))}
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            with pytest.warns(statnlp.StatNLPWarning, match=r"skipped 2 .*a.jsonl, line 201:"):
                outputs.append(output_of(model, corpus, executor=executor, skip_malformed=True, **options))
    assert outputs[0] and outputs[0] == outputs[1]


@pytest.mark.parametrize("options", [[], ["--field", "text"]])
def test_records_on_standard_input(cli, model, options):
    result = cli("score", "model.slm", "-", *options, stdin='{"text": "w0"}')
    assert json.loads(result.stdout)["tokens"] == 2 and not result.stderr
