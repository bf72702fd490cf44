"""Where training's time goes, beside the floor: reading the text, and writing and syncing as many bytes."""

from collections.abc import Iterator

from . import tools
from .bench import STATNLP, Bench
from .measure import Measurement, median
from .results import Row


def run(bench: Bench) -> Iterator[Row]:
    text = bench.text.train
    for work, name in (("Text to a binary model", "stages.slm"), ("Text to ARPA", "stages.arpa")):
        out, runs = bench.scratch / name, []
        for _ in range(bench.repeats):
            runs.append(bench.probe("stages", *tools.train_command(text, out)[len(STATNLP) :]))
            size = out.stat().st_size
            out.unlink()
        for stage in runs[0]:
            yield Row(work, stage, median([Measurement(seconds[stage]) for seconds in runs]))

        floors = {}
        for way in ("cached", "direct"):
            floors[f"{way} writes"] = Measurement(bench.probe("floor", text, out, size, way))
            out.unlink()
        cost, note = tools.fastest(floors)
        yield Row(work, "floor: read, write and sync", cost, size, note=note)
