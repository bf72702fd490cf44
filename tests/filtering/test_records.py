"""The native reader of JSON Lines, against Python's json module."""

import json
import random
import re

import pytest

import statnlp
from statnlp._core.text import read_records
from statnlp.errors import InputError

CHARACTERS = 'ab \n\r\t"\\/{}[],:\x01\x7fé€😀\u2028\ufffd'
DAMAGE = [
    *(bytes([byte]) for byte in b'"\\{}[],: \t0-+.eEuxN\0\x0b\x80\xc0\xe2\xed\xf4\xff'),
    b"",
    b"\\ud83d",
]


def random_value(generator, depth=0):
    kind = generator.randrange(6 if depth < 3 else 4)
    if kind < 2:
        return "".join(generator.choices(CHARACTERS, k=generator.choice([0, 1, 3, 40])))
    if kind < 4:
        return generator.choice([0, -12, 1.5e-7, 1e22, True, False, None, float("nan"), -float("inf")])
    items = [random_value(generator, depth + 1) for _ in range(generator.randrange(3))]
    return items if kind == 4 else dict(zip(["text", "é"], items, strict=False))


def expected_text(line, replace):
    try:
        text = json.loads(line.decode())["text"]
        text = "" if text is None else text
        if replace:
            text = re.sub("[\ud800-\udfff]", "\ufffd", text.replace("\0", " "))
        return None if "\0" in text else text.encode()
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


@pytest.mark.parametrize("replace", [False, True])
def test_accepts_and_decodes_exactly_what_python_does(replace):
    generator, lines = random.Random(1), []
    for _ in range(20_000):
        record = {key: random_value(generator) for key in generator.sample(["text", "id", "tex", "é"], 3)}
        separators = generator.choice([(",", ":"), (" ,\t", " : ")])
        line = json.dumps(record, ensure_ascii=generator.random() < 0.5, separators=separators).encode()
        for _ in range(generator.randrange(3)):
            at = generator.randrange(len(line) + 1)
            line = line[:at] + generator.choice(DAMAGE) + line[at + generator.randrange(2) :]
        lines.append(line)
    lines += [
        b'{"text": 1, "text": "last"}',
        b'{"text": "first", "text": 1}',
        b'{"te\\u0078t": "escaped key"} ',
        b'{"text": "\\u0000"}',
        b'{"text": "\\ud83d\\u0041"}',
        b'{"text": "a", "other": "\\ud83d\\u0000"}',
        b'{"text": "a",}',
        b'{"text": "a"}{"text": "b"}',
        b'{"text": "cut \\u00',
    ]
    expected = {number: expected_text(line, replace) for number, line in enumerate(lines)}
    sound = {number: text for number, text in expected.items() if text is not None}
    records = read_records(b"\n".join(lines), b"text", [], replace)
    assert 2_000 < len(sound) < 18_000
    assert records.places["line"].tolist() == list(sound)
    assert records.documents == b"".join(text + b"\n" for text in sound.values())
    assert records.malformed == len(lines) - len(sound)


def test_deep_nesting_needs_no_stack():
    line = b'{"a": %b%b, "text": "b"}' % (b"[" * 10**6, b"]" * 10**6)
    assert read_records(line, b"text", [], False).documents == b"b\n"


def test_training_on_records_is_training_on_their_lines(tmp_path, sentences):
    lines = sentences()
    records = [json.dumps({"id": at, "text": "\n".join(lines[at : at + 5])}) for at in range(0, 500, 5)]
    (tmp_path / "a.jsonl").write_text("\ufeff" + "\r\n\r\n".join(records), encoding="utf-8")
    model = statnlp.train(tmp_path / "a.jsonl", out=tmp_path / "a.slm")
    statnlp.train(lines, out=tmp_path / "b.slm")
    assert (tmp_path / "a.slm").read_bytes() == (tmp_path / "b.slm").read_bytes()
    assert model.evaluate(tmp_path / "a.jsonl") == model.evaluate(lines)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "a', "not a JSON record"),
        (b'["a"]', "not a JSON object"),
        (b'{"body": "a"}', r"no field 'text' \(it has 'body'\)"),
        (b'{"text": true}', "is true, not text"),
        (b'{"text": "caf\xe9"}', "0xE9 is not valid UTF-8"),
        (b'{"text": "a\\u0000"}', "NUL or half of a surrogate"),
    ],
)
def test_a_malformed_record_names_its_line(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\r\n\r\n' * 40_000 + line + b"\n")
    with pytest.raises(InputError, match=f"a.jsonl, line 80001: .*{message}"):
        statnlp.count(tmp_path / "a.jsonl")
