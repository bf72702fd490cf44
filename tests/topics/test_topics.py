import json
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp._models.mixture import TopicScorer
from statnlp.cluster import read_documents
from statnlp.errors import FormatError, InputError, OptionError
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

PROBE = "w0 b1 b2 never-seen\n\nb0 w3 a1\r\nw1 b1"


def documents(count, seed):
    """Three topics, a, b and c, whose words stand among common ones."""
    generator = random.Random(seed)

    def sentence(topic):
        length = generator.randint(2, 8)
        return " ".join(
            generator.choice([topic, "w"]) + str(int(30 ** generator.random()) - 1) for _ in range(length)
        )

    return ["\n".join(sentence("abc"[at % 3]) for _ in range(4)) for at in range(count)]


@pytest.fixture(scope="module")
def mixture():
    return TopicMixture.train(documents(150, 0), 3)


def slow_logprob(mixture, document):
    """A document has one topic, which is summed out."""
    lines, total = list(filter(None, document.splitlines())), 0
    for prior, weight, model in zip(mixture.priors, mixture.weights, mixture.models, strict=True):
        for line in lines:
            for own, general in zip(
                *(each.with_unk_penalty(0).score_tokens(line) for each in (model, mixture.general)),
                strict=True,
            ):
                prior *= (
                    weight * 10**own.logprob * (own.oov == general.oov) + (1 - weight) * 10**general.logprob
                )
        total += prior
    return math.log10(total)


def test_scores_match_the_definition(mixture):
    texts = [PROBE, *documents(5, 1)]
    expected = [slow_logprob(mixture, text) for text in texts]
    assert [mixture.with_unk_penalty(0).score(text) for text in texts] == pytest.approx(expected, rel=1e-6)
    whole = mixture.evaluate(["", *texts, " \n"])
    assert whole.logprob == pytest.approx(sum(expected), rel=1e-6)
    plain = mixture.general.evaluate(texts)
    assert (whole.sentences, whole.tokens, whole.oovs) == (plain.sentences, plain.tokens, plain.oovs)
    scorer = mixture._scorer
    in_pieces = TopicScorer(scorer.components, scorer.priors, scorer.weights, [], piece_tokens=3)
    assert statnlp.Model._of(in_pieces.as_model()).evaluate(texts) == whole


def test_predictions_sum_to_one_and_multiply_to_the_score(mixture):
    context, logprob, words = "", 0, mixture.vocabulary
    for line in filter(None, PROBE.splitlines()):
        for word in [*line.split(), "</s>"]:
            distribution = mixture.distribution(context)
            assert distribution.sum() == pytest.approx(1, abs=1e-6)
            logprob += math.log10(distribution[words.index(word) if word in words else 0])
            context += "\n" if word == "</s>" else f" {word}"
    assert logprob == pytest.approx(mixture.with_unk_penalty(0).score(PROBE), rel=1e-6)


@pytest.mark.parametrize(
    ("context", "literal"),
    [
        ("", "<s>"),
        ("a0 w1", "<s> a0 w1"),
        ("<s> a0 w1", "<s> a0 w1"),
        (["a0", "w1"], "<s> a0 w1"),
        ("b0 b1\n", "<s> b0 b1 </s> <s>"),
        ("b0 b1\nw0", "<s> b0 b1 </s> <s> w0"),
        ("<s> b0 b1 </s> <s>", "<s> b0 b1 </s> <s>"),
    ],
)
def test_every_method_reads_a_context_as_the_start_of_a_document(mixture, context, literal):
    row, words = mixture.distribution(context), list(mixture.vocabulary)
    np.testing.assert_array_equal(row, statnlp.Model._of(mixture._data).distribution(literal))
    np.testing.assert_array_equal(row, mixture.distribution_batch([context])[0])
    for word, probability in mixture.predict(context, top=3):
        assert probability == row[words.index(word)] == pytest.approx(10 ** mixture.logprob(word, context))
    if isinstance(context, list):
        ids = list(map(words.index, context))
        np.testing.assert_array_equal(row, mixture.distribution_batch([ids], vocabulary=words)[0])


def test_a_final_space_is_a_token_to_a_mixture_of_characters():
    mixture = TopicMixture.train(documents(30, 0), 2, tokenizer="chars")
    literal = statnlp.Model._of(mixture._data).distribution("<s> a0 ")
    np.testing.assert_array_equal(mixture.distribution("a0 "), literal)
    assert not np.array_equal(mixture.distribution("a0"), literal)


def test_the_posterior_finds_the_topic_and_can_leave_it(mixture):
    topics = [words[0][0] for words in mixture.telling_words]
    assert sorted(topics) == ["a", "b", "c"]
    assert np.array_equal(mixture.posterior(), mixture.priors)
    assert mixture.posterior("b1 w2 b0 b3 b2 b4")[topics.index("b")] > 0.9
    assert mixture.posterior("b1 b0\n" * 3000 + "c1 c0\n" * 3500)[topics.index("c")] > 0.9


def test_it_beats_the_plain_model(mixture):
    test = documents(60, 2)
    assert mixture.general.evaluate(test) == statnlp.train(documents(150, 0)).evaluate(test)
    assert mixture.evaluate(test).perplexity < 0.9 * mixture.general.evaluate(test).perplexity


def test_fitted_weights_are_near_the_best_for_the_heldout_documents():
    heldout = documents(300, 3)
    fitted = TopicMixture.train(documents(60, 0), 3, heldout=iter(heldout), smoothing="witten-bell")
    best = fitted.evaluate(heldout).logprob
    for weight in (0.2, 0.5, 0.8, 0.95):
        scorer = TopicScorer(fitted._scorer.components, fitted.priors, np.full(3, weight), [])
        other = TopicMixture._of(scorer.as_model())
        assert other.evaluate(heldout).logprob < best + 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 4, "prune": (0, 0, 1), "smoothing": "katz"},
        {"vocab_size": 20, "tokenizer": "words", "lowercase": True},
        {"vocab": iter(["a0", "b0", "c0", "unused"])},
    ],
)
def test_training_options_keep_predictions_normalised(options):
    mixture = TopicMixture.train([*documents(45, 0), ""], 3, **options)
    assert mixture.distribution(PROBE).sum() == pytest.approx(1, abs=1e-6)
    assert mixture.with_unk_penalty(0).score(PROBE) == pytest.approx(slow_logprob(mixture, PROBE), rel=1e-6)


def test_too_few_documents_get_a_default_weight():
    with pytest.warns(statnlp.StatNLPWarning, match="too few documents"):
        tiny = TopicMixture.train(["cat dog", "tax law"], 2)
    assert set(tiny.weights) == {0.5}


def test_saving_pickling_and_threads_change_nothing(mixture, tmp_path):
    mixture.save(tmp_path / "first")
    loaded = TopicMixture.load(tmp_path / "first")
    for copy in (
        loaded,
        pickle.loads(pickle.dumps(loaded)),
        TopicMixture.train(documents(150, 0), 3, threads=1),
    ):
        copy.save(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
        assert copy.score(PROBE) == mixture.score(PROBE)


def test_a_version_1_file_opens():
    saved = TopicMixture.load(Path(__file__).parents[1] / "formats/v1/topics.stm")
    assert saved.score("cat dog") == pytest.approx(slow_logprob(saved, "cat dog"))
    assert "cat" in saved.telling_words[saved.posterior("cat dog").argmax()]


def test_damaged_and_other_files_are_refused(mixture, tmp_path):
    path = tmp_path / "model"
    mixture.save(path)
    content = path.read_bytes()
    for place in range(0, len(content), len(content) // 40):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(FormatError):
            TopicMixture.load(path)
    mixture.general.save(path)
    with pytest.raises(FormatError, match="n-gram model"):
        TopicMixture.load(path)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["a b", "c d"], {"n_topics": 0}, "n_topics"),
        (["a b", "c d"], {"n_topics": 5}, "documents"),
        (["a b", "c d"], {"n_topics": 2, "smoothing": "stupid-backoff"}, "no probabilities"),
        (["a b", "c d"], {"n_topics": 2, "heldout": [" "]}, "no words"),
        (["a b", ["c", "d"]], {}, "document 2"),
        (["", " "], {}, "no words"),
    ],
)
def test_bad_input_is_refused(texts, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        TopicMixture.train(texts, **options)


def test_it_is_saved_compactly(mixture, cli, tmp_path):
    (tmp_path / "train").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents(150, 0)))
    cli("topics", "train", "train", "-k", 3, "--out", "m", "--format", "compact", "--text-format", "jsonl")
    cli("topics", "train", "train", "-k", 3, "--out", "plain", "--format", "jsonl")
    mixture.save(tmp_path / "saved", format="compact")
    test = documents(20, 2)
    for name, format in [("m", "compact"), ("saved", "compact"), ("plain", "binary")]:
        assert json.loads(cli("info", name, "--json").stdout)["format"] == format
        assert (
            TopicMixture.load(tmp_path / name).evaluate(test).perplexity == mixture.evaluate(test).perplexity
        )


def test_the_commands_do_what_the_class_does(mixture, cli, tmp_path):
    test = documents(20, 2)
    rows = "".join(f'{number};"{text}"\r\n' for number, text in enumerate(documents(150, 0)))
    (tmp_path / "train.csv").write_text(f"Id;Text\r\n{rows}", encoding="utf-8-sig", newline="")
    (tmp_path / "test.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in test))
    assert (
        ", ".join(mixture.telling_words[0])
        in cli("topics", "train", "train.csv", "-k", 3, "--out", "m").stdout
    )
    result = json.loads(cli("topics", "evaluate", "m", "test.jsonl", "--json").stdout)
    assert result["perplexity"] == mixture.evaluate(test).perplexity
    assert json.loads(cli("info", "m", "--check", "--json").stdout)["weights"] == mixture.weights.tolist()
    assert result["general"]["perplexity"] == mixture.general.evaluate(test).perplexity


def test_it_beats_the_plain_model_on_newsgroups(data):
    """On a fifth of the posts. `python -m benchmarks.topics` takes them all."""
    posts = read_documents(data / "20-newsgroups.jsonl.gz", id_field="split")
    splits = list(zip(posts.names, posts.texts, strict=True))[::5]
    train, test = ([text for split, text in splits if split == name] for name in ("train", "test"))
    mixture = TopicMixture.train(train, 8, tokenizer="words", lowercase=True)
    adapted, plain = mixture.evaluate(test), mixture.general.evaluate(test)
    assert adapted.perplexity < 0.95 * plain.perplexity
    assert adapted.perplexity_excluding_oovs < 0.95 * plain.perplexity_excluding_oovs


def test_spacing_changes_no_weight(sentences):
    texts = sentences(80)
    clean, spaced = (TopicMixture.train([text + end for text in texts], 2, order=2) for end in ("", "  "))
    assert clean.weights.tolist() == spaced.weights.tolist() != [0.5, 0.5]


def test_a_mixture_is_a_model(mixture):
    assert isinstance(mixture, statnlp.Model)
    assert mixture.score_batch([PROBE])[0] == pytest.approx(mixture.score(PROBE))
    assert isinstance(mixture.with_unk_penalty(0), TopicMixture) and len(mixture.predict("a0", top=2)) == 2


def test_only_whole_documents_are_held_out():
    heldout = [*documents(9, 3), "a0 a1\nThanks."]
    mixture = TopicMixture.train([*documents(30, 0), "Thanks.", "a0 a1\nThanks."], 2, heldout=heldout)
    expected = TopicMixture.train([*documents(30, 0), "Thanks."], 2, heldout=heldout)
    assert "Thanks." in mixture.vocabulary and mixture.score(PROBE) == expected.score(PROBE)


def test_heldout_text_that_is_cut_into_other_documents_is_refused():
    texts = documents(30, 0)
    with pytest.raises(InputError, match="also in the training text"):
        TopicMixture.train(texts, 2, heldout=["\n".join(texts[:15])])
