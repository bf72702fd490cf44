"""The bucket of a sentence, from its words alone."""

from statnlp._core.words import Words

_BASE = 0x9E3779B97F4A7C15


def bucket(sentence):
    value = 0
    for word in Words("\n".join(["<s>", *sentence.split(), "</s>", ""]).encode()).hashes().tolist():
        value = (value * _BASE + word) % 2**64
    return ((value ^ value >> 32) * _BASE % 2**64 >> 32) % 4000
