"""The built-in tokenizers, as a model applies them."""

import random
import re

import pytest

import statnlp
from statnlp.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.mark.parametrize(
    ("tokenizer", "text", "expected"),
    [
        ("whitespace", " Don't,\tstop\v<s>x\f\x1c\x85 ", "Don't, stop <s>x \x1c\x85"),
        ("words", '"Don\'t stop," (she said)...', '" Don \' t stop , " ( she said ) . . .'),
        ("words", "a\u00a0b\u3000c\u2028d\u200be", "a b c d e"),
        ("words", "cafe\u0301 q\u0323\u0307", "café q\u0323\u0307"),
        ("words", "हिन्दी। «да» 中文。", "हिन्दी । « да » 中文 。"),
        ("words", "snake_case 3.5 $4", "snake_case 3 . 5 $ 4"),
        ("words", "<s> a <unk> <unk>, </s>", "a <unk> < unk > ,"),
        ("chars", " ab \t é😀 ", "a b ▁ é 😀"),
        ("chars", "<s> a <unk> <s>b </s>", "a ▁ <unk> ▁ < s > b"),
    ],
)
def test_training_and_scoring_see_the_same_tokens(tokenizer, text, expected, entries):
    model, tokens = statnlp.train([text], tokenizer=tokenizer), expected.split(" ")
    assert entries(model) == entries(statnlp.train([tokens]))
    assert [token.word for token in model.score_tokens(text)] == [*tokens, "</s>"]
    assert model.score(text) == model.score_batch([text])[0] == model.score(tokens)


@pytest.mark.parametrize(
    ("tokenizer", "split"),
    [
        ("whitespace", lambda text: re.findall(r"[^ \t\v\f]+", text)),
        ("words", lambda text: re.findall(r"\w+|[^\w\s]", text)),
        ("chars", lambda text: list("▁".join(re.findall(r"[^ \t\v\f]+", text)))),
    ],
)
def test_random_text_splits_as_a_regular_expression_does(tokenizer, split):
    model, generator = statnlp.train(["a"], tokenizer=tokenizer), random.Random(0)
    for _ in range(500):
        text = "".join(
            generator.choices("aaabZ9_éж中𐐀.,<>-€😀   \t\v\f\u00a0\u2003", k=generator.randint(0, 150))
        )
        assert [token.word for token in model.score_tokens(text, eos=False)] == split(text)


@pytest.mark.parametrize("tokenizer", ["whitespace", "words", "chars"])
@pytest.mark.parametrize("lowercase", [False, True])
def test_every_way_of_scoring_odd_text_agrees(tokenizer, lowercase, tmp_path):
    generator = random.Random(1)
    pieces = ["a", "É", "İ", ",", "<s>", "</s>", "<S>", "<unk>", "\u00a0", "\u0301", "\u200b", "\t", *" " * 6]
    lines = ["".join(generator.choices(pieces, k=generator.randint(0, 8))) for _ in range(1000)]
    model = statnlp.train(lines, tokenizer=tokenizer, lowercase=lowercase)
    (tmp_path / "text").write_bytes("".join(f"{line}\r\n" for line in lines).encode())
    expected = [model.score(line) for line in lines]
    assert model.score_batch(lines).tolist() == model.score_batch(tmp_path / "text").tolist() == expected
    assert [sum(token.logprob for token in model.score_tokens(line)) for line in lines] == pytest.approx(
        expected
    )


def test_lowercase_folds_text_contexts_and_word_lists():
    model = statnlp.train(["École ΑΒ x"], lowercase=True, vocab=["ÉCOLE", "αβ"])
    assert model.vocabulary[3:] == ["école", "αβ"]
    assert model.logprob("ΑΒ", "ÉCOLE") == model.logprob("αβ", "école") > model.logprob("αβ")


def test_sequences_of_tokens_are_not_split():
    model = statnlp.train([["Don't", "stop."]], tokenizer="words", lowercase=True)
    assert model.vocabulary[3:] == ["don't", "stop."]
    assert not model.score_tokens(["Don't"])[0].oov


def test_a_binary_model_stores_its_tokenizer(tmp_path):
    model = statnlp.train(["Hello, UNK world"], tokenizer="words", lowercase=True, unk="UNK")
    model.save(tmp_path / "model")
    loaded = statnlp.load(tmp_path / "model")
    assert [token.word for token in loaded.score_tokens("HELLO,UNK UNK")] == [
        "hello",
        ",",
        "unk",
        "<unk>",
        "</s>",
    ]
    with pytest.raises(OptionError, match=r"words.*lowercase.*UNK"):
        statnlp.load(tmp_path / "model", tokenizer="chars")


@pytest.mark.parametrize("option", ["lowercase", "fold"])
def test_a_string_is_no_switch(option):
    with pytest.raises(statnlp.errors.OptionError, match=option):
        statnlp.count(["a b"], **{option: "False"})
