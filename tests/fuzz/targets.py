"""For each parser: its seed files, a way to damage them, and what to do with the result."""

import bz2
import gzip
import io
import json
import lzma
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
from mutations import mutate_bytes, mutate_container, mutate_kenlm, mutate_lines

import statnlp
from statnlp._runtime.input import _zstd
from statnlp._runtime.threads import tuned
from statnlp._training.word_classes import read_classes
from statnlp.cluster import DocumentModel, read_documents
from statnlp.compat import kenlm
from statnlp.compat._srilm import best_mix as _best_mix

TESTS = Path(__file__).parents[1]
RECORDS = [
    {"text": 'the "café"\nsat', "label": "a", "more": [{"a": 1.5}, {"b": None}]},
    {"text": "ran", "label": "b"},
]
TABLES = {
    "csv": 'text,label\r\n"the ""café"",\nsat",a\r\nran,b\r\n',
    "tsv": "\ufefflabel\ttext\na\tthe café\n\nb\tran\n",
    "jsonl": "\n".join(map(json.dumps, RECORDS)),
    "json": json.dumps(RECORDS, indent=1, ensure_ascii=False),
    "fasttext": "__label__a the café\n__label__b ran\n",
}


def files(*patterns):
    return lambda: [path.read_bytes() for pattern in patterns for path in sorted(TESTS.glob(pattern))]


def texts():
    text = (TESTS / "cases/corpus_clean.txt").read_bytes()
    return files("cases/corpus_*.txt")() + [2 * each.compress(text) for each in (gzip, bz2, lzma, _zstd())]


def tables():
    return [bytes([number]) + text.encode() for number, text in enumerate(TABLES.values())]


def parquet_files():
    import pyarrow.parquet

    for options in ({}, {"use_dictionary": False, "data_page_version": "2.0", "row_group_size": 3}):
        output = io.BytesIO()
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(3 * RECORDS), output, compression="none", **options
        )
        yield output.getvalue()


def word_lists():
    scores = b"\tp( cat | the ...) \t= [2gram] 0.5 [ -0.30103 ]\n\tp( <unk> | cat ...) \t= [OOV] 0 [ -inf ]\n"
    return [*files("formats/v1/classes.tsv")(), b'word;class\r\n"the";"1"\r\n"cat";"2"\r\n', scores]


def score_ids(scorer):
    """A damaged vocabulary cannot be trusted to spell its words, so ids are scored too."""
    ids = np.random.default_rng(0).integers(scorer.ngram_counts[0], size=5000, dtype=np.uint32)
    for count in (50, 500, 5000):  # The trie has a kernel for few tokens, and builds an index for many.
        scorer.score(ids[:count])


def use_model(path):
    model = statnlp.load(path, verify=False)
    with suppress(statnlp.StatNLPError):
        model.score("red fox runs the cat")
        score_ids(model._data.scorer)
    with suppress(statnlp.StatNLPError):
        model.score_words("the cafe\u0301 \u2018runs\u2019")  # Such words are compared with the model's.
        model.generate(1, max_words=3, seed=0)
    with suppress(statnlp.StatNLPError):
        other = statnlp.convert(TESTS / "formats/v1/model.slm", vocab_size=2)
        statnlp.mix([model, other], weights=(0.5, 0.5), exact=True).score("the cat")
    model.predict("red", top=3)
    model.save(path.with_name("saved.arpa"))
    return model


def use_mixture(path):
    model = statnlp.load(path, verify=False)
    for scorer in model._data.scorer.backoff_models:
        score_ids(scorer)
    model.score_batch(["the cat sat\nthe cat ran", "a dog"])
    model.predict("the cat", top=3)
    model.generate(1, max_words=3, seed=0)
    model.save(path.with_name("saved.slm"), format=["compact", "hashed"][path.stat().st_size // 64 % 2])


def use_packed(path):
    scorer, words = statnlp.load(path, verify=False)._data.scorer, [f"w{number}" for number in range(45)]
    text = " the ".join([*words, "cat sat café is extraordinarily_long"])
    kenlm.Model(str(path)).score(text)
    # Enough tokens for a large window, and no use of the vocabulary, whose checks would come first.
    scorer.score(np.tile(scorer.index.scan(text.encode())[0], 100))
    score_ids(scorer)
    use_model(path)


def use_arpa(path):
    saved = path.with_name("saved.slm")
    with tuned(arpa_block_bytes=[64, 1 << 20][path.stat().st_size % 2]):
        use_model(path).save(saved)
    try:
        statnlp.load(saved)._data.scorer.check()
    except statnlp.StatNLPError as error:
        raise AssertionError("the file gave an unsound model") from error


def use_kenlm(path):
    model, stepper, line = (
        statnlp.load(path, verify=False),
        kenlm.Model(path),
        "red fox runs the cat sat on the mat zzz",
    )
    model.score_batch([line, line * 30])
    stepper.score(line), list(stepper.full_scores(line))
    with suppress(statnlp.StatNLPError):
        statnlp.convert(model, vocab=line.split())
    with suppress(statnlp.StatNLPError):
        model.save(path.with_name("saved"), format="kenlm-trie", bits=3)
    use_arpa(path)


def use_text(path):
    # The options follow from the file, so that a kept input repeats its failure.
    generator = random.Random(path.stat().st_size)
    corpus = statnlp.Corpus(path, errors=generator.choice(["strict", "replace"]))
    tokenizer = generator.choice(["whitespace", "words", "chars"])
    statnlp.train(corpus, order=2, tokenizer=tokenizer).evaluate(corpus)


def use_table(path):
    """The first byte chooses the format."""
    data, formats = path.read_bytes(), list(TABLES)
    path.write_bytes(data[1:])
    how = {"format": formats[sum(data[:1]) % len(formats)], "skip_malformed": len(data) % 2 == 0}
    with suppress(statnlp.StatNLPError):
        read_documents(path, label_field="label", keep_columns=True, **how)
    statnlp.count(statnlp.Corpus(path, **how), order=1)


def use_parquet(path):
    with suppress(statnlp.StatNLPError):
        read_documents(path, label_field="label")
    # A budget reads the pages' headers.
    statnlp.count(path, order=1, memory="20G")


def use_word_lists(path):
    """The small files of lines that users write by hand, or that another program prints."""
    with suppress(statnlp.StatNLPError):
        read_classes(path)
    with suppress(statnlp.StatNLPError):
        _best_mix._logprobs(str(path))
    statnlp.count(["the cat sat"], order=1, vocab=path)


def use_counts(path):
    statnlp.train(statnlp.Counts.load(path)).score("the cat")


def use_text_counts(path):
    counts, saved = statnlp.count(read_counts=path), path.with_name("saved.txt")
    statnlp.train(counts).score("the cat")
    counts.save(saved, format="text")
    try:
        assert statnlp.count(read_counts=saved).ngram_counts == counts.ngram_counts
    except statnlp.StatNLPError as error:
        raise AssertionError("counts were written that cannot be read") from error


def use_classifier(path):
    model = DocumentModel.load(path)
    model.predict(["the cat sat", "", " ".join(model.vectorizer.words_)])
    model.top_words()


TARGETS = {
    "text": (texts, mutate_bytes, use_text),
    "tables": (tables, mutate_bytes, use_table),
    "parquet": (parquet_files, mutate_bytes, use_parquet),
    "word-lists": (word_lists, mutate_bytes, use_word_lists),
    "arpa": (files("cases/*.arpa"), mutate_bytes, use_arpa),
    "model": (files("formats/v1/model.slm"), mutate_container, use_model),
    "compact": (files("formats/compact-1/*.slm"), mutate_container, use_packed),
    "hashed": (files("formats/hashed-1/model.slm"), mutate_container, use_packed),
    "mixtures": (
        files("formats/v1/c*.slm", "formats/*/exact-mixture.slm", "formats/v1/topics.stm"),
        mutate_container,
        use_mixture,
    ),
    "kenlm": (files("formats/kenlm/*.klm"), mutate_kenlm, use_kenlm),
    "counts": (files("formats/v1/*.counts"), mutate_container, use_counts),
    "text-counts": (files("formats/v1/counts.txt"), mutate_lines, use_text_counts),
    "classifier": (files("formats/v1/*.sdm"), mutate_container, use_classifier),
}
