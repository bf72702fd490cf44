"""The work that one thread does alone, which bounds the gain from many cores."""

import re
from collections.abc import Iterator

from . import tools
from .bench import STATNLP, Bench, probe_command
from .measure import CORES, Command, Measurement, output_of
from .results import Row

_SAMPLES_A_SECOND = 500
_MANY_THREADS = 16


def run(bench: Bench) -> Iterator[Row]:
    out = bench.scratch / "cores.slm"
    works: dict[str, Command] = {
        "Text to binary": tools.train_command(bench.text.train, out)[len(STATNLP) :],
        "ARPA to binary": ["convert", tools.our_model(bench, "arpa").path, "--out", out, "--quiet"],
    }
    for work, command in works.items():
        arguments = [*command, "--threads", 2]
        total, caller = bench.probe("cpu_times", *arguments)
        yield Row(work, "CPU time of all threads", Measurement(total), threads=CORES)
        yield Row(work, "of the calling thread", Measurement(caller), threads=1)
        if bench.has("the GIL's samples", "py-spy"):
            yield Row(work, "of workers that hold the GIL", _gil_time(bench, arguments), threads=1)
        total, length = bench.probe("critical_path", *command, "--threads", _MANY_THREADS)
        many = f"{work} on {_MANY_THREADS} threads"
        yield Row(many, "CPU time of all threads", Measurement(total), threads=CORES)
        yield Row(many, "projected from each phase's slowest", Measurement(length), threads=_MANY_THREADS)
        out.unlink()


def _gil_time(bench: Bench, arguments: Command) -> Measurement:
    samples = bench.scratch / "samples.txt"
    options = ["--gil", "--threads", "--nonblocking", "--format", "raw", "--rate", _SAMPLES_A_SECOND]
    output_of(["py-spy", "record", *options, "-o", samples, "--", *probe_command("cpu_times", *arguments)])
    counts = re.findall(r"(?m)^.*;_worker \(.* (\d+)$", samples.read_text(encoding="utf-8"))
    return Measurement(sum(map(int, counts)) / _SAMPLES_A_SECOND)
