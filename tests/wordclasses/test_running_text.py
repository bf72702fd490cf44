"""What a cache takes for a document, wherever text is cut into blocks."""

import gzip
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")


@pytest.fixture(scope="module")
def lines(sentences):
    """Long words make three blocks, each about as long as a cache reaches back."""
    return [line.replace("w", "w" * 18) for seed in range(30) for line in sentences(300, 300, seed) * 2]


@pytest.fixture(scope="module")
def path(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("running") / "long.txt"
    path.write_text("\n".join(lines) + "\n")
    assert path.stat().st_size > 2 << 20
    return path


@pytest.fixture(scope="module")
def model(lines):
    return statnlp.train(lines[:300], classes=10, cache=True, heldout=["\n".join(lines[600:1200])])


def line_scores(model, lines):
    """From one call, which cuts nothing."""
    logprobs = [token.logprob for token in model.score_tokens("\n".join(lines))]
    return np.add.reduceat(logprobs, np.cumsum([0, *(len(line.split()) + 1 for line in lines[:-1])]))


@pytest.fixture(scope="module")
def expected(model, lines):
    return line_scores(model, lines)


def assert_same(scores, expected):
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-9)


def test_a_plain_file_is_one_document(model, path, expected):
    for threads in (1, 3):
        assert_same(model.score_batch(path, threads), expected)
    assert_same(model.score_documents(path)["logprob"], expected)
    assert model.evaluate(path).logprob == pytest.approx(expected.sum(), abs=1e-6)


def test_workers_agree_and_each_file_starts_afresh(model, path, expected, tune, tmp_path):
    (packed := tmp_path / "long.txt.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    assert_same(model.score_batch([path, packed]), np.tile(expected, 2))
    tune(worker_block_bytes=300_000)
    with ThreadPoolExecutor(2) as executor:
        assert_same(
            model.score_batch([packed, path], executor=executor, temp_dir=tmp_path), np.tile(expected, 2)
        )
        statnlp.score_files(model, path, out=tmp_path / "remote.tsv", executor=executor, temp_dir=tmp_path)
    statnlp.score_files(model, path, out=tmp_path / "local.tsv")
    assert (tmp_path / "remote.tsv").read_bytes() == (tmp_path / "local.tsv").read_bytes()


def test_filtering_and_token_rows(model, lines, path, expected, tmp_path):
    tokens = np.array([len(line.split()) + 1 for line in lines])
    statnlp.score_files(model, path, out=tmp_path / "kept.txt", max_perplexity=20)
    kept = np.array(lines)[10 ** (-expected / tokens) <= 20].tolist()
    assert 0 < len(kept) < len(lines) and (tmp_path / "kept.txt").read_text().splitlines() == kept
    statnlp.score_files(model, path, out=tmp_path / "tokens.txt", tokens=True)
    last = (tmp_path / "tokens.txt").read_text().splitlines()[-tokens[-3000:].sum() :]
    assert sum(float(row.split("\t")[-1]) for row in last) == pytest.approx(expected[-3000:].sum(), abs=0.05)
    plain = statnlp.train(lines[:300], vocab=set(" ".join(lines).split()))  # It lacks no word.
    differences = plain.score_documents(path, minus=model)["cross_entropy_difference"]
    assert_same(differences, (expected - plain.score_batch(path)) * np.log2(10) / tokens)


@pytest.mark.parametrize("gap", ["\r\n", "\r", "\n\n \n", " </s>\n<s> </s>\n<s> "])
def test_line_ends_blank_lines_and_markers_change_nothing(model, lines, expected, tmp_path, gap):
    (tmp_path / "other.txt").write_bytes(gap.join(lines[:9000]).encode())
    assert model.evaluate(tmp_path / "other.txt").logprob == pytest.approx(expected[:9000].sum(), abs=1e-6)


def test_a_block_of_blank_lines_and_a_very_long_line(model, lines, tmp_path):
    text = [" ".join(lines[:9000]), *lines[8900:9000]]
    (tmp_path / "odd.txt").write_text(text[0] + "\n" + (" " * 999 + "\n") * 2500 + "\n".join(text[1:]))
    assert model.evaluate(tmp_path / "odd.txt").logprob == pytest.approx(
        model.score("\n".join(text)), abs=1e-6
    )


def test_records_and_items_are_documents_and_nothing_looks_ahead(model, lines, expected, tmp_path):
    documents = ["\n".join(lines[:5]), lines[0], lines[0], "\n".join(lines[:400])]
    (tmp_path / "posts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    for source in (documents, tmp_path / "posts.jsonl"):
        assert_same(model.score_batch(source), [expected[:size].sum() for size in (5, 1, 1, 400)])
    assert_same(model.score_batch([lines[0]] * 3), expected[0])


def test_weights_are_fitted_across_blocks(model, lines, path):
    whole, plain = ["\n".join(lines)], statnlp.train(lines[:9000:5])
    weights = [statnlp.mix([model, plain], heldout=each, exact=True).settings for each in (path, whole)]
    assert weights[0]["parameters"]["weights"] == pytest.approx(weights[1]["parameters"]["weights"], abs=1e-9)
    trained = [
        statnlp.train(lines[:300], cache=True, heldout=each).settings["weights"] for each in (path, whole)
    ]
    assert trained[0] == pytest.approx(trained[1], abs=1e-9)


def test_a_topic_mixture_beside_a_cache_still_reads_lines(model, lines, tmp_path):
    TopicMixture.train(lines[:300], 2, order=2).save(tmp_path / "topics.stm")
    topics, short = statnlp.load(tmp_path / "topics.stm"), tmp_path / "short.txt"
    short.write_text("\n".join(lines[:50]))
    by_line = [token.logprob for line in lines[:50] for token in topics.score_tokens(line)]
    running = [token.logprob for token in model.score_tokens(short.read_text())]
    mixed = statnlp.mix([model, topics], weights=(0.5, 0.5), exact=True, out=tmp_path / "mixed.slm")
    assert mixed.evaluate(short).logprob == pytest.approx(
        np.log10(np.mean(10 ** np.array([by_line, running]), 0)).sum()
    )


def test_memory_does_not_grow_with_the_document(model, path, tmp_path):
    def peak(copies):
        (tmp_path / "longer.txt").write_bytes(path.read_bytes() * copies)
        tracemalloc.start()
        try:
            model.evaluate(tmp_path / "longer.txt", threads=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) < 1.2 * peak(2)
