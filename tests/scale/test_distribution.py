"""Training in memory gives the bytes that sorting on disk does, however its work is cut."""

import logging
import random
import signal
import threading
from collections import Counter

import numpy as np
import pytest

import statnlp
from statnlp._core.text import first_unreadable
from statnlp._core.words import Words
from statnlp._runtime.container import Container, Deferred, write_container
from statnlp._runtime.output import Output
from statnlp._runtime.threads import tuned
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, MARKERS, WordTable, merged_words
from statnlp._trie.counting import count_text
from statnlp._trie.distribution import DistributedCount, Wanted
from statnlp._trie.tokens import Tokens
from statnlp._trie.trie import branches

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

ESTIMATORS = ["modified-kneser-ney"] * 5 + [
    "modified-kneser-ney:backoff=true",
    "kneser-ney",
    "absolute",
    "witten-bell",
    "stupid-backoff",
]
OUTPUTS = [{"format": name} for name in ("binary", "binary", "compact", "compact", "arpa", "kenlm")] + [{}]


def random_lines(generator, word_count, line_count):
    """Words by Zipf's law, some with a long common start, in lines of which some recur."""
    words = [generator.choice(["", "", "é", "a-long-common-start/"]) + f"{n:x}" for n in range(word_count)]
    weights = np.cumsum(1 / np.arange(1, word_count + 1)).tolist()
    lines = [" ".join(words)] if generator.random() < 0.5 else []
    for _ in range(line_count):
        fresh = generator.choices([*words[:-1], "<unk>"], cum_weights=weights, k=generator.randrange(1, 14))
        lines.append(generator.choice(lines) if lines and generator.random() < 0.2 else " ".join(fresh))
    return lines


def trained_bytes(text, out, output, **options):
    if output:
        statnlp.train(text, out=out, **output, **options)
    else:
        statnlp.train(text, **options).save(out)
    return out.read_bytes()


@pytest.mark.parametrize("seed", range(80))
def test_both_ways_of_counting_give_the_same_bytes(seed, tmp_path, caplog):
    generator, text, out = random.Random(seed), tmp_path / "text.txt", tmp_path / "model"
    word_count = generator.choice([2, 3, 30, 300, 300, 5000])
    text.write_text("\n".join(random_lines(generator, word_count, generator.choice([3, 60, 900]))), "utf-8")
    output = generator.choice(OUTPUTS)
    is_kenlm = output.get("format") == "kenlm"
    order = generator.randint(2, 6) if is_kenlm or seed % 4 else generator.choice([1, 9, 14, 32])
    options = {
        "order": order,
        "smoothing": generator.choice(ESTIMATORS[:5] if is_kenlm else ESTIMATORS),
        "prune": generator.choice([None, None, None, 1, (0, 1, 2)[:order], (0, 0, 1)[:order]]),
        **generator.choice([{}, {}, {}, {"vocab_size": 20}, {"vocab": ["0", "é0", "unseen", "<unk>"]}]),
    }
    if "vocab" in options:
        text.write_text(text.read_text("utf-8") + "\n0", "utf-8")
    caplog.set_level(logging.DEBUG, "statnlp")
    with tuned(distributed_tokens=0, column_bytes=generator.choice([0, 0, 2**62])):
        expected = trained_bytes(text, out, output, threads=1, **options)
    assert "Partitioning" in caplog.text
    caplog.clear()
    sizes = {"shard_tokens": [8, 100, 1 << 16], "task_rows": [64, 1 << 17], "merged_words": [5, 1 << 14]}
    with tuned(**{name: generator.choice(values) for name, values in sizes.items()}):
        found = trained_bytes(text, out, output, threads=generator.choice([1, 2, 3, 16]), **options)
    assert "Partitioning" not in caplog.text
    assert found == expected


def numbered_tokens(word_count, size):
    """Sentences of nine random words."""
    generator = np.random.default_rng(word_count)
    rows = (3 + (word_count - 3) * generator.random((size // 11, 11)) ** 6).astype(np.uint32)
    rows[:, 0], rows[:, -1] = BOS, EOS
    # Counting asks only for the number of words.
    return Tokens(WordTable(Words(b"", np.zeros(word_count + 1, np.uint64))), rows.ravel())


@pytest.mark.parametrize("word_count", [5, 200, 70_000, 1 << 21])
def test_counts_links_and_adjusted_counts_are_those_of_their_definitions(word_count, tune):
    tokens, order = numbered_tokens(word_count, 6000), 4
    seen = Counter(
        tuple(sentence[start : start + length])
        for sentence in tokens.ids.reshape(-1, 11).tolist()
        for length in range(1, order + 1)
        for start in range(12 - length)
    )
    left_neighbours = Counter(ngram[1:] for ngram in seen)
    tune(shard_tokens=1 if word_count > 1 << 20 else 500)  # Many shards take codes of four bytes.
    with Workspace(3) as workspace:
        trie, links, adjusted = count_text(workspace, tokens, order, Wanted(True, True, True), consume=False)
    shorter = None
    for depth, level in enumerate(trie.levels[1:], 1):
        ngrams = [
            tuple(row) for each in branches(trie.levels[: depth + 1], 1 << 22) for row in each.rows().tolist()
        ]
        assert ngrams == sorted(ngram for ngram in seen if len(ngram) == depth + 1)
        assert level.counts.tolist() == [seen[ngram] for ngram in ngrams]
        suffixes = [shorter[link] if shorter else (link,) for link in links[depth].tolist()]
        assert suffixes == [ngram[1:] for ngram in ngrams]
        if depth + 1 < order:
            assert adjusted[depth].tolist() == [(seen if n[0] == BOS else left_neighbours)[n] for n in ngrams]
        shorter = ngrams


def test_finished_orders_go_to_disk_when_the_next_needs_their_room(tmp_path):
    tokens, wanted = numbered_tokens(50_000, 400_000), Wanted(True, True, True)
    with Workspace(2) as workspace:
        expected = count_text(workspace, tokens, 8, wanted, consume=False)
    with Workspace(2, budget="20G", temp_dir=tmp_path) as workspace:
        size = 1 << 34
        while size:  # Leave the least room in which it still fits.
            name = f"taken {size}"
            if workspace.has_room(size):
                workspace.claim(name, size)
                if not DistributedCount(workspace, tokens, 8, wanted).fits():
                    workspace.release(name)
            size //= 2
        found = count_text(workspace, tokens, 8, wanted, consume=False)
        assert not isinstance(found.links[2], np.ndarray)
        for level, other in zip(found.trie.levels, expected.trie.levels, strict=True):
            assert all(np.array_equal(column, vars(other)[name]) for name, column in vars(level).items())
        for columns, others in zip(found[1:], expected[1:], strict=True):
            assert all(map(np.array_equal, columns, others))


@pytest.mark.parametrize(
    ("word_count", "order", "threads", "is_sorted"),
    [(40, 3, 1, True), (40, 9, 16, True), (50_000, 4, 16, False)],
)
def test_much_text_of_few_words_is_sorted(word_count, order, threads, is_sorted):
    with Workspace(threads) as workspace:
        counted = count_text(workspace, numbered_tokens(word_count, 600_000), order, Wanted(links=True), True)
    assert (not counted.links) == is_sorted


def test_an_interruption_cancels_the_threads():
    tokens = numbered_tokens(1000, 300_000)

    class Interrupting:
        """Tokens whose reading by a worker sends Ctrl-C."""

        def __len__(self):
            return len(ids)

        def __getitem__(self, index):
            if threading.current_thread() is not threading.main_thread() and not index.start:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return ids[index]

    ids, tokens.ids, threads = tokens.ids, Interrupting(), threading.active_count()
    with Workspace(2) as workspace, pytest.raises(KeyboardInterrupt):
        count_text(workspace, tokens, 5, Wanted(), consume=False)
    assert threading.active_count() <= threads + 1  # The signal may come as the first is being started.


@pytest.mark.parametrize("seed", range(10))
def test_merged_words_are_the_sorted_union(seed, tune):
    generator = random.Random(seed)
    pieces = [b"a", b"b", b"\xff", b"\x01", b"eight by", b"twelve bytes" * 5]
    sets = [
        {b"".join(generator.choices(pieces, k=generator.randint(1, 5))) for _ in range(size)}
        for size in generator.choices([0, 1, 40, 900], k=generator.randint(1, 17))
    ]
    lists = [[*MARKERS.text.tobytes().split(), *generator.sample(sorted(each), len(each))] for each in sets]
    tune(merged_words=generator.choice([1, 30, 1 << 14]))
    words, new_ids = merged_words([Words(b"\n".join(each) + b"\n") for each in lists], threads=4)
    merged = [words.word(id) for id in range(len(words))]
    assert merged == lists[0][:3] + sorted(set().union(*sets))
    assert [[merged[id] for id in ids] for ids in new_ids] == lists


def test_a_section_that_is_no_array_is_read_only_in_slices(tmp_path):
    values = np.arange(5000, dtype=np.float32)

    class Sliced:
        dtype, nbytes = values.dtype, values.nbytes

        def __len__(self):
            return len(values)

        def __getitem__(self, index):
            assert isinstance(index, slice)
            return values[index]

    with Output(tmp_path / "file") as output:
        made = Deferred(lambda: values, values.dtype, values.nbytes)
        write_container(output, "test", {}, {"sliced": Sliced(), "made": made, "array": values})
    container = Container.open(tmp_path / "file")
    assert all(np.array_equal(container.array(name, np.float32), values) for name in container.sections)


def test_the_first_unreadable_byte_is_where_python_finds_it():
    generator = random.Random(0)
    sound = [
        b"a",
        b"plain " * 9,
        *(character.encode() for character in "\x80é\u0800\ud7ff\uffff😀\U0010ffff"),
    ]
    unsound = [b"\0", b"\x80", b"\xc0\x80", b"\xc3", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
    for _ in range(3000):
        text = b"".join(generator.choices(sound * 9 + unsound, k=generator.randrange(12)))
        try:
            expected = len(text.partition(b"\0")[0].decode().encode())
        except UnicodeDecodeError as error:
            expected = error.start
        assert first_unreadable(text) == expected
