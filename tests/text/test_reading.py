"""One rule reads text for training and scoring, from files and strings."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import warnings

import pytest
from xopen import xopen

import statnlp
from statnlp import Corpus
from statnlp._text.corpus import as_source
from statnlp._text.files import Splitting
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import marked_word_set
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")

LINES = ["the café is open", "a café", "the end", "the café is the end"]
TEXT = "\n".join(LINES) + "\n"
MIB = 1 << 20


def zstd(data):
    stream = io.BytesIO()
    with xopen(stream, "wb", format="zst", threads=0) as file:
        file.write(data)
    return stream.getvalue()


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


@pytest.fixture
def write(tmp_path):
    def write(content, name="text.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def reads_as(entries):
    def check(text, lines=LINES):
        expected = statnlp.train([line.split(" ") for line in lines])
        return entries(statnlp.train(text)) == entries(expected) and (
            expected.evaluate(text) == expected.evaluate(lines)
        )

    return check


def warnings_of(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments)
    return [
        str(warning.message)
        for warning in caught
        if not re.search("fallback|most tokens", str(warning.message))
    ]


FORMS = {
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "CRCRLF": TEXT.replace("\n", "\r\r\n"),
    "mixed endings": TEXT.replace("\n", "\r\n", 2).rstrip(),
    "blank lines": "\n \t\n" + TEXT.replace("\n", "\n\f\n\n") + "  ",
    "other separators": TEXT.replace(" ", "\t", 2).replace(" ", "\v", 2).replace(" ", " \f "),
    "markers": "".join(f" <s> {line} </s> \n" for line in LINES),
    "one marker": f"<s> {LINES[0]}\n{LINES[1]} </s>\n{LINES[2]}\n{LINES[3]}",
    "only markers": "<s> </s>\n<s>\n</s>\n" + TEXT,
}


@pytest.mark.filterwarnings("error::statnlp.StatNLPWarning", "ignore:.*fallback discounts")
@pytest.mark.parametrize("form", FORMS)
def test_other_forms_read_as_the_clean_text(form, write, reads_as):
    assert reads_as(write(FORMS[form]))
    assert reads_as([FORMS[form]])
    assert reads_as(write("\ufeff" + FORMS[form]))


def test_files_joined_with_their_boms_read_as_the_clean_text(write, reads_as):
    assert reads_as(write("".join(f"\ufeff{line}\r\n" for line in LINES)))


def test_a_file_without_a_last_ending_does_not_run_into_the_next(write, reads_as):
    paths = [write(f"\ufeff{line}", f"{at}.txt") for at, line in enumerate(LINES)] + [write("", "empty")]
    assert reads_as(paths)
    assert reads_as(Corpus(*map(str, paths)))


def test_scoring_keeps_one_result_for_each_line(write):
    model = statnlp.train(LINES)
    expected = [model.score(line) for line in ("", "a café", "", "", "the end", "")]
    assert model.score_batch(write("\r\na\rcafé\r\n \n\nthe end\n ")).tolist() == expected


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compression_is_told_by_content(suffix, write, reads_as):
    compress = COMPRESSORS[suffix]
    assert reads_as(write(compress(TEXT.encode()), f"text.{suffix}"))
    assert reads_as(write(b"".join(compress(f"{line}\n".encode()) for line in LINES), "several-members"))
    assert reads_as(write(TEXT, f"unpacked.{suffix}"))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_cut_compressed_file_is_refused(suffix, write, sentences):
    packed = COMPRESSORS[suffix]("\n".join(sentences()).encode())
    for size in (12, len(packed) // 2, len(packed) - 1):
        with pytest.raises(InputError, match=f"cut.{suffix}.*cut short"):
            statnlp.train(write(packed[:size], f"cut.{suffix}"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030"])
def test_any_codec_can_be_named(encoding, write, reads_as):
    assert reads_as(Corpus(write(TEXT.replace("\n", "\r\n").encode(encoding)), encoding=encoding))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("fault", [b"\xff", b"\0", b"\xed\xa0\x80", b"\xc0\x80", b"\xc3"])
def test_bad_bytes_are_refused_with_their_line_and_both_options(fault, ending, write):
    path = write((b"some words" + ending) * 200_000 + b"bad" + fault)
    for read in (statnlp.train, statnlp.train(LINES).evaluate):
        with pytest.raises(InputError, match=r"text.txt, line 200001: .*`encoding`.*errors=.replace"):
            read(path)


def test_bad_bytes_in_another_codec_are_refused_with_their_line(write):
    with pytest.raises(InputError, match="line 200001: not valid cp1252"):
        statnlp.train(Corpus(write(b"some words\r\n" * 200_000 + b"bad\x81\r\nmore"), encoding="cp1252"))


def test_errors_replace_goes_on(write, reads_as):
    assert reads_as(Corpus(write(b"a\xffb c\0d"), errors="replace"), ["a\ufffdb c d"])


@pytest.mark.parametrize(
    ("word", "cause"),
    [("a\u00a0b", "NO-BREAK SPACE"), ("a\u3000b", "U+3000"), ("a\u2028b", "U+2028"), ("e\u0301", "NFC")],
)
def test_lookalike_words_stay_whole_and_get_one_warning(word, cause):
    text = [f"x {word} {word}z"] * 100_000
    for read in (statnlp.train, statnlp.train(LINES).evaluate, statnlp.train(LINES).score_batch):
        (message,) = warnings_of(read, text)
        assert cause in message
    with pytest.warns(statnlp.StatNLPWarning, match=re.escape(cause)):
        assert word in statnlp.train(text[:1]).vocabulary


def test_misplaced_markers_count_as_unk_with_one_warning(reads_as):
    text, model = ["a <s> b </s> c", "</s> a <s>", "<s> <s> a </s> </s>"], statnlp.train(LINES)
    for read in (statnlp.train, model.evaluate, lambda lines: list(map(model.score, lines))):
        (message,) = warnings_of(read, text * 3)
        assert "counts as <unk>" in message
    with pytest.warns(statnlp.StatNLPWarning):
        assert reads_as(text, ["a <unk> b <unk> c", "<unk> a <unk>", "<unk> a <unk>"])


def test_unk_may_have_another_spelling(entries):
    model = statnlp.train(["[?] a[?] [?] [?]", "<unk> [?]b"], unk="[?]")
    assert entries(model) == entries(statnlp.train(["<unk> a[?] <unk> <unk>", "<unk> [?]b"]))
    assert [token.oov for token in model.score_tokens("[?] a[?]")] == [True, False, False]


def test_json_lines_hold_documents_of_sentences(write, reads_as):
    documents = ["\r\n".join(LINES[:2]), "", f"{LINES[2]}\n\n{LINES[3]}\n"]
    records = "\ufeff" + "\r\n\r\n".join(json.dumps({"id": 1, "text": text}) for text in documents)
    assert reads_as(write(records, "a.jsonl"))
    assert reads_as(write(gzip.compress(records.encode()), "a.JSONL.gz"))
    assert reads_as(Corpus(write(records.replace('"text"', '"body"')), field="body"))
    model = statnlp.train(LINES)
    assert model.score_batch(write(records, "a.jsonl")).tolist() == model.score_batch(documents).tolist()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"text": "a', "not a JSON record"),
        ('["a"]', "not a JSON object"),
        ('{"body": "a"}', "'body'.*`field`"),
        ('{"text": 7}', "7, not text"),
        (r'{"text": "a\u0000"}', "NUL"),
        (r'{"text": "\ud800"}', "surrogate"),
    ],
)
def test_a_bad_record_is_refused_with_its_line(record, cause, write):
    with pytest.raises(InputError, match=f"a.jsonl, line 3: .*{cause}"):
        statnlp.train(write(f'{{"text": "a\\nb"}}\n\n{record}\n', "a.jsonl"))


@pytest.mark.parametrize("text", [[], [""], [[]], [" \t", "\n"], ["<s> </s>"]], ids=str)
def test_a_corpus_without_words_is_refused(text):
    with pytest.raises(InputError, match="no words"):
        statnlp.train(text)


def test_any_iterable_holds_sentences(write, entries):
    expected, split = entries(statnlp.train(LINES)), [line.split() for line in LINES]
    with write(TEXT).open(encoding="utf-8") as file:
        for text in (iter(LINES), tuple(LINES), split, map(tuple, split), map(iter, split), file):
            assert entries(statnlp.train(text)) == expected


@pytest.mark.parametrize("token", ["a b", "a\tb", "a\n", ""])
def test_a_token_with_white_space_is_refused_in_training_and_unknown_in_scoring(token):
    with pytest.raises(InputError, match=r"sentence 2: .*white space"):
        statnlp.train([["a"], ["a", token]])
    model = statnlp.train(["a b"])
    assert model.score(["a", token, "b"]) == model.score("a unheard b")


def test_a_list_of_file_names_is_refused_with_a_hint(write):
    for read in (statnlp.train, statnlp.count):
        with pytest.raises(OptionError, match="Corpus"):
            read([str(write(TEXT))])


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.txt") as caught:
        statnlp.train(tmp_path / "absent.txt")
    assert isinstance(caught.value, statnlp.StatNLPError)
    with pytest.raises(statnlp.StatNLPError, match="holds no files"):
        statnlp.train(tmp_path)
    with pytest.raises(OptionError, match="unknown encoding"):
        Corpus("a", encoding="utf-9")


def test_a_word_may_have_one_mebibyte_and_no_more(write):
    model = statnlp.train(write(f"a\nb {'x' * MIB} c"))
    assert "x" * MIB in model.vocabulary
    for size in (MIB + 1, 5 * MIB):
        for read in (statnlp.train, model.evaluate):
            with pytest.raises(InputError, match=r"line 2: .*1 MiB"):
                read(write(f"a\nb {'x' * size} c"))


@pytest.mark.parametrize("tokenizer", ["whitespace", "words", "chars"])
def test_a_line_of_many_blocks_is_one_sentence(tokenizer, sentences, write, tmp_path):
    line = "<s> " + ",  é ".join(sentences()) * 160 + " </s>"
    assert len(line) > 2 * MIB
    statnlp.train(write(line), tokenizer=tokenizer, out=tmp_path / "from-file")
    model = statnlp.train([line], tokenizer=tokenizer, out=tmp_path / "from-string")
    assert (tmp_path / "from-file").read_bytes() == (tmp_path / "from-string").read_bytes()
    assert model.evaluate(write(line)).sentences == 1


@pytest.mark.parametrize("name", ["whitespace", "words", "chars"])
@pytest.mark.parametrize("options", [{}, {"lowercase": True, "unk": "?"}], ids=str)
def test_where_a_file_is_cut_does_not_change_its_tokens(name, options, write):
    def tokens(path, size):
        found = []
        for block in as_source(path).blocks(Splitting(size, within_lines=True)):
            encoded = block.encode(Tokenizer(name, **options), table := marked_word_set())
            words = table.words().text.tobytes().split(b"\n")
            found += [words[token] for token in encoded.tokens]
        return found

    generator = random.Random(0)
    pieces = [
        "a",
        "Bé",
        ",",
        "?",
        "<s>",
        "</s>",
        "<S>",
        "<unk>",
        "\u00a0",
        "\u0301",
        "\n",
        "\r",
        "\r\n",
        "\t",
        *" " * 9,
    ]
    for _ in range(300):
        text = "".join(generator.choices(pieces, k=30))
        path = write(text)
        assert tokens(path, generator.randint(3, 20)) == tokens(path, MIB), ascii(text)
