"""Word error rates: pocketsphinx decodes synthesised test sentences with two models of one size."""

import random
import re
import wave
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import statnlp
from statnlp.cluster import read_documents

from .bench import Bench
from .measure import output_of, timed
from .results import Row

BRINGS_OWN_TEXT = True
_ORDER, _SIZE = 3, 120_000
_SENTENCES, _LENGTHS = 60, range(6, 16)
_VOICES = ("slt", "rms", "awb")  # flite's at 16 kHz, as the acoustic model is
_RESAMPLES = 10_000


def run(bench: Bench) -> Iterator[Row]:
    if not (wikitext := bench.public("wikitext-2")) or not bench.has(
        "speech", "flite", module="pocketsphinx"
    ):
        return
    from pocketsphinx import Config, Decoder

    train, valid, test = (_spoken(wikitext / f"{name}.txt.gz") for name in ("train", "valid", "test"))
    known = {line.split()[0] for line in read_documents(Config()["dict"]) if line.strip()}
    known &= {word for line in train for word in line.split()}
    usable = {line for line in test if len(line.split()) in _LENGTHS and known.issuperset(line.split())}
    sentences = random.Random(0).sample(sorted(usable - set(train)), _SENTENCES)
    sounds = [_sound(line, _VOICES[at % len(_VOICES)], bench.scratch) for at, line in enumerate(sentences)]
    lengths = np.array([len(line.split()) for line in sentences])
    resamples = np.random.default_rng(0).integers(_SENTENCES, size=(_RESAMPLES, _SENTENCES))

    def rate(errors: np.ndarray) -> str:
        """With its 95% interval, by resampling the sentences."""
        low, high = np.quantile(
            errors[resamples].sum(axis=1) / lengths[resamples].sum(axis=1), [0.025, 0.975]
        )
        return f"{errors.sum() / lengths.sum():.1%} ({low:.1%} to {high:.1%})"

    recipes: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "Kneser-Ney, Stolcke": ({}, {"method": "stolcke"}),
        "class-kneser-ney, then prune": ({"smoothing": "class-kneser-ney", "heldout": valid}, {}),
    }
    work, path = f"Decoding {_SENTENCES} sentences of {lengths.sum():,} words", bench.scratch / "speech.arpa"
    first = None
    for name, (training, pruning) in recipes.items():
        whole = statnlp.train(train, _ORDER, vocab=sorted(known), **training)
        model = statnlp.prune(whole, size=_SIZE, out=path, **pruning)
        cost, heard = timed(partial(_heard, Decoder(lm=str(path), loglevel="FATAL"), sounds))
        errors = np.array([_errors(said.split(), each) for said, each in zip(sentences, heard, strict=True)])
        note = f"word error rate {rate(errors)}" + ("" if first is None else f"; gain {rate(first - errors)}")
        first = errors if first is None else first
        yield Row(
            work, name, cost, path.stat().st_size, model.evaluate(sentences).perplexity, note, threads=1
        )


def _spoken(path: Path) -> list[str]:
    """A sentence a line, in lower case and without punctuation, as the decoder's dictionary spells words."""
    text = re.sub(r" ('(?:s|t|re|ve|ll|d|m))\b", r"\1", "\n".join(read_documents(path)).lower())
    sentences = (line.split() for line in re.split(r"\n| [.?!] ", text) if not line.lstrip().startswith("="))
    return list(filter(None, (" ".join(filter(re.compile(r"\w").search, words)) for words in sentences)))


def _sound(sentence: str, voice: str, folder: Path) -> bytes:
    output_of(["flite", "-voice", voice, "-t", sentence, "-o", folder / "speech.wav"])
    with wave.open(str(folder / "speech.wav")) as file:
        return file.readframes(file.getnframes())


def _heard(decoder: Any, sounds: list[bytes]) -> list[list[str]]:
    heard = []
    for sound in sounds:
        decoder.start_utt()
        decoder.process_raw(sound, full_utt=True)
        decoder.end_utt()
        heard.append(decoder.hyp().hypstr.split() if decoder.hyp() else [])
    return heard


def _errors(said: list[str], heard: list[str]) -> int:
    """The fewest substitutions, insertions and deletions between the two."""
    costs = list(range(len(heard) + 1))
    for word in said:
        above, costs = costs, [costs[0] + 1]
        for at, other in enumerate(heard):
            costs.append(min(above[at] + (word != other), above[at + 1] + 1, costs[at] + 1))
    return costs[-1]
