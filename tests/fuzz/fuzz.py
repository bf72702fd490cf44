"""Fuzzes one parser, guided by its coverage of the Python and the C++. See `tests/sanitized.sh --fuzz`.

Anything but a result or a StatNLPError stops it, and leaves the input in the folder as crash-*.
"""

import argparse
import gzip
import os
import random
import time
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["statnlp"]):
    from targets import TARGETS

    import statnlp._model
    import statnlp._train

LARGEST_INPUT = 1 << 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path, help="for the corpus, with which a later run goes on")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU")
    options = parser.parse_args()
    seeds, mutate, use = TARGETS[options.target]
    corpus, path = options.folder / "corpus", options.folder / "input"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(sound := list(seeds())):
        (corpus / f"seed-{number}").write_bytes(seed[:LARGEST_INPUT])
    warnings.simplefilter("ignore")
    tried, accepted, mutations, end = 0, 0, 0, time.process_time() + options.seconds

    def mutated(data, largest, seed):
        nonlocal mutations
        mutations, generator = mutations + 1, random.Random(seed)
        for source in (data, generator.choice(sound)) if seed % 4 else ():
            with suppress(Exception):  # The input is too damaged to have a structure, so a seed stands in.
                return mutate(source, generator)[:largest]
        return atheris.Mutate(data, largest)

    def attempt(data):
        nonlocal tried, accepted
        # A compressed model is read onto the heap, where the sanitizer knows its bounds.
        packs = options.target not in ("tables", "parquet") and sum(data) % 2
        path.write_bytes(gzip.compress(data, 1) if packs else data)
        tried += 1
        with suppress(statnlp.StatNLPError):
            use(path)
            accepted += 1
        if time.process_time() > end:  # libFuzzer's own limit is by the clock.
            assert mutations, "libFuzzer did not call our mutator, so few inputs get past the checks"
            assert accepted, "not even a seed was accepted, so the target is broken"
            print(f"{options.target}: {tried:,} inputs, {accepted:,} accepted, no fault", flush=True)
            os._exit(0)

    flags = [f"-artifact_prefix={options.folder}/", f"-max_len={LARGEST_INPUT}", "-rss_limit_mb=8192"]
    flags.append("-len_control=0")  # Inputs would otherwise be cut to the longest so far.
    atheris.Setup(["fuzz", str(corpus), *flags], attempt, custom_mutator=mutated)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
