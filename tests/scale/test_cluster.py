"""Training and scoring on a real Dask cluster of worker processes, and on other executors."""

import gzip
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp._runtime import distributed as _cluster
from statnlp.errors import InputError, OptionError

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def traffic(client):
    """The client as an executor that notes the size of all that goes to the workers or comes back."""

    class Traffic(Executor):
        def __init__(self):
            self.sizes, self.hook = [], lambda count: None
            self.executor = client.get_executor(pure=False)

        def submit(self, function, *arguments):
            self.sizes.append(len(pickle.dumps(arguments)))
            self.hook(len(self.sizes))
            future = self.executor.submit(function, *arguments)
            future.add_done_callback(lambda done: done.cancelled() or self.sizes.append(len(done.result())))
            return future

    return Traffic()


def test_same_bytes_on_dask(client, shape, shrink, trained, temp):
    text, options = shape
    expected = trained(text, **options)
    shrink(6000 if "tokenizer" in options else 1500)
    assert trained(text, executor=client, temp_dir=temp, **options) == expected


def test_every_kind_of_input(client, corpus, shrink, trained, temp, tmp_path):
    lines = corpus.read_text().splitlines()
    paths = [tmp_path / name for name in ("a.txt.gz", "b.jsonl", "c.txt", "d.counts")]
    paths[0].write_bytes(gzip.compress("\n".join(lines[:100]).encode()))
    paths[1].write_text("".join(f'{{"text": "{line}"}}\n' for line in lines[100:200]))
    paths[2].write_text("\r".join(lines[200:300]), encoding="utf-8-sig", newline="")
    statnlp.count(lines[300:], out=paths[3], executor=client, temp_dir=temp)
    expected = trained(corpus)[0]
    shrink(1000)
    for text in (paths, iter(lines)):
        statnlp.train(text, out=tmp_path / "m", executor=client, temp_dir=temp)
        assert (tmp_path / "m").read_bytes() == expected


def test_a_killed_worker_changes_nothing(client, corpus, shrink, trained, traffic, temp, tmp_path):
    expected, before = trained(corpus, order=4)[0], set(client.run(os.getpid).values())
    victims = [min(before)]
    traffic.hook = lambda count: count > 60 and victims and os.kill(victims.pop(), signal.SIGKILL)
    shrink(400)
    statnlp.train(corpus, 4, out=tmp_path / "m", executor=traffic, temp_dir=temp)
    assert not victims
    assert (tmp_path / "m").read_bytes() == expected
    client.wait_for_workers(2, timeout=120)
    assert min(before) not in client.run(os.getpid).values()


def test_neither_text_nor_ngrams_travel_with_tasks(client, tmp_path, sentences, traffic, temp):
    sizes = []
    for count in (2000, 40_000):
        (tmp_path / "text").write_text("\n".join(sentences(count, 30)))
        statnlp.train(tmp_path / "text", 4, out=tmp_path / "m.arpa", executor=traffic, temp_dir=temp)
        sizes.append(sum(traffic.sizes))
        traffic.sizes.clear()
    assert sizes[1] < 1.1 * sizes[0] < 100_000


def test_ctrl_c_cleans_up(client, corpus, shrink, traffic, temp):
    def interrupt(count):
        if count > 40:
            raise KeyboardInterrupt

    traffic.hook = interrupt
    shrink(200)
    with pytest.raises(KeyboardInterrupt):
        statnlp.train(corpus, executor=traffic, temp_dir=temp)
    client.gather(client.map(abs, range(8)))  # Lets any late task end.
    assert not list(temp.iterdir())


def test_a_workers_error_names_the_line(client, tmp_path, shrink, temp):
    (tmp_path / "bad.txt").write_bytes(b"red fox\r\n" * 5000 + b"caf\xe9\r\n")
    shrink(100)
    with pytest.raises(InputError, match=r"bad.txt, line 5001: .*encoding"):
        statnlp.train(tmp_path / "bad.txt", executor=client, temp_dir=temp)


@pytest.mark.parametrize("saved", [False, True])
def test_scoring_many_files(client, tmp_path, sentences, temp, saved):
    paths = [tmp_path / f"{seed}.txt" for seed in range(4)]
    for seed, path in enumerate(paths):
        path.write_text("\n\n".join(sentences(50, seed=seed)))
    model = statnlp.train(paths[0], out=tmp_path / "m" if saved else None)
    assert np.array_equal(model.score_batch(paths, executor=client, temp_dir=temp), model.score_batch(paths))
    assert model.evaluate(paths, executor=client, temp_dir=temp) == model.evaluate(paths)


def test_the_scheduler_option(client, cli, corpus, trained, temp, tmp_path):
    cli("train", corpus.name, "--out", "m", "--scheduler", client.scheduler.address, "-T", temp)
    assert (tmp_path / "m").read_bytes() == trained(corpus)[0]


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_other_executors(kind, corpus, shrink, trained, temp):
    expected = trained(corpus, prune=(0, 1))
    shrink(1000)
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) if kind == "threads" else ProcessPoolExecutor(2, spawn) as executor:
        assert trained(corpus, prune=(0, 1), executor=executor, temp_dir=temp) == expected


def test_what_is_no_executor(corpus):
    with pytest.raises(OptionError, match="executor"):
        statnlp.train(corpus, executor="tcp://127.0.0.1:8786")


def test_a_worker_without_the_folder_says_so(tmp_path):
    with pytest.raises(OSError, match="temp_dir"):
        _cluster._work(statnlp.__version__, str(tmp_path / "absent"), pickle.dumps((abs, (1,))))
