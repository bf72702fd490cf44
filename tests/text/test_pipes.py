"""A pipe's lines are handed over when its writer pauses."""

import gzip
import os
import threading
from queue import Queue

import pytest

from statnlp import Corpus
from statnlp._runtime.threads import map_in_order
from statnlp._text.corpus import as_source
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, Splitting
from statnlp._text.tables.rows import as_rows


def texts_from(descriptor, threads=2, **options):
    source = as_source(Corpus(f"/dev/fd/{descriptor}", **options))
    splits = source.splits(Splitting(prompt=True), Projection(), Diagnostics())
    jobs = ((split, source.reading) for split in splits)
    for rows in map_in_order(as_rows, jobs, threads, flush_after=lambda split, _: split.pauses):
        yield from rows.texts()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("", "%s\n", {}),
        ("", "%s\r\n", {"encoding": "latin-1"}),
        ("", '{"t":"%s"}\n', {"field": "t"}),
        ("", '{"text":"%s"}\n', {}),
        ("id,text\n", '1,"%s"\n\n', {"format": "csv"}),
        ("", "1,%s\n", {"format": "csv", "header": False, "field": 2}),
        ("", "1\t%s\n", {"format": "tsv", "header": False, "field": 2}),
        ("", "__label__a %s\n", {"format": "fasttext"}),
    ],
)
def test_each_line_is_answered_while_the_pipe_is_open(header, line, options, threads):
    reader, writer = os.pipe()
    answers = Queue()
    thread = threading.Thread(target=lambda: list(map(answers.put, texts_from(reader, threads, **options))))
    thread.start()
    try:
        os.write(writer, header.encode())
        for text in ["a", "b c", "d " * 100_000 + "e", "f"]:
            os.write(writer, (line % text).encode())
            assert answers.get(timeout=60) == text
    finally:
        os.close(writer)
        thread.join()
        os.close(reader)
    assert answers.empty()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_lines_are_the_same_however_they_arrive(pack):
    lines = [f"line {number} é" for number in range(300)]
    content = pack(("\ufeff" + "\r\n".join(lines)).encode())
    reader, writer = os.pipe()

    def trickle():
        for at in range(0, len(content), 11):
            os.write(writer, content[at : at + 11])
        os.close(writer)

    thread = threading.Thread(target=trickle)
    thread.start()
    assert list(texts_from(reader)) == lines
    thread.join()
    os.close(reader)
