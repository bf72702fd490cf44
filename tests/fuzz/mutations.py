"""Ways to damage a file that get past a parser's first checks, as libFuzzer's own seldom do."""

import io
import json

from statnlp._runtime.container import Container, write_container

PIECES = [
    b"\n",
    b"\r",
    b"\t",
    b" ",
    b"\0",
    b"\xff",
    b"\xc3",
    b"\\",
    b"-",
    b"9",
    b"e",
    b"inf",
    b"<s>",
    b"</s>",
]
VALUES = [None, True, -1, 0, 1, 33, 2**32, 10**30, 0.5, "", "words", [], [0], {}]


def mutate_bytes(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 8])):
        at, other = (generator.randint(0, len(data)) for _ in range(2))
        piece = generator.choice([b"", generator.randbytes(1), data[other : other + 20], *PIECES])
        data[at : at + generator.choice([0, 1, 1, 20])] = piece * generator.choice([1, 1, 1, 70, 700])
    return bytes(data)


def mutate_lines(data, generator):
    """Changed bytes seldom leave counts that add up, so mostly whole lines and words change."""
    if generator.random() < 0.4:
        return mutate_bytes(data, generator)
    for _ in range(generator.randint(1, 3)):
        word, other = generator.choice(data.split()), generator.choice([*data.split(), *PIECES])
        data = data.replace(word, other)
    lines = data.splitlines(keepends=True) * generator.randint(1, 2)
    return b"".join(generator.sample(lines, len(lines)))


def mutate_json(value, generator):
    if not isinstance(value, dict | list) or not value or generator.random() < 0.1:
        return generator.choice(VALUES)
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mutate_json(value[key], generator)
    return value


def mutate_container(data, generator):
    """Mostly with sound checksums, so that the structure checks and the kernels are reached."""
    if generator.random() < 0.1:
        return mutate_bytes(data, generator)
    container = Container(data, "seed")
    arrays = {name: container.array(name, part.dtype).copy() for name, part in container.sections.items()}
    settings = json.loads(json.dumps(container.settings))
    if generator.random() < 0.2:
        settings = mutate_json(settings, generator)
    else:
        for name in generator.choices(
            [name for name in arrays if len(arrays[name])], k=generator.randint(1, 3)
        ):
            bits = arrays[name].view(f"u{arrays[name].itemsize}")
            at, limit = generator.randrange(len(bits)), 256**bits.itemsize
            choices = [0, -1, int(bits[at]) + 1, int(bits[at]) - 1, len(bits), generator.randrange(limit)]
            bits[at] = generator.choice(choices) % limit
    output = io.BytesIO()
    write_container(output, container.kind, settings, arrays)
    return output.getvalue()


def mutate_kenlm(data, generator):
    """Mostly in place, since a file of another length seldom gets past its header."""
    if generator.random() < 0.1:
        return mutate_bytes(data, generator)
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 8])):
        at, other = (generator.randrange(88, generator.choice([160, len(data), len(data)])) for _ in range(2))
        size = generator.choice([1, 1, 1, 4, 8, 300])
        pieces = [generator.randbytes(size), bytes(size), b"\xff" * size, data[other : other + size]]
        piece = generator.choice([*pieces, [data[at] ^ 1 << generator.randrange(8)]])[: len(data) - at]
        data[at : at + len(piece)] = piece
    return bytes(data)
