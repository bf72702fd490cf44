"""`convert` with `add_words`, and what it says of listed words that a model lacks."""

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, OptionError, StatNLPWarning


@pytest.fixture
def model(sentences):
    return statnlp.train([*sentences(300), "w1 <unk> w2"], 3)


def largest_sum_error(model, entries):
    histories = [ngram for ngram in entries(model) if len(ngram) < 3 and ngram[-1] != "</s>"]
    return max(abs(model.distribution(history).sum() - 1) for history in [(), *histories])


def test_words_get_their_probabilities_and_every_history_sums_to_one(model, entries):
    wanted = {"Zoë": 0.002, "a-new-one": 1e-7, "w150": 0.03}
    added = statnlp.convert(model, add_words=wanted)
    assert {word: 10 ** added.logprob(word) for word in wanted} == pytest.approx(wanted, rel=1e-5)
    assert largest_sum_error(added, entries) < 1e-5
    kept = (1 - sum(wanted.values())) / (1 - 10 ** model.logprob("w150"))
    before, after = entries(model), entries(added)
    assert after.keys() - before.keys() == {("Zoë",), ("a-new-one",)}
    for ngram in before.keys() - {("<s>",)}:
        gain = 0.03 - kept * 10 ** before["w150",][0] if ngram[-1] == "w150" else 0
        assert 10 ** after[ngram][0] == pytest.approx(kept * 10 ** before[ngram][0] + gain, rel=1e-5)


def test_the_default_is_an_average_word_and_a_long_list_costs_little(model):
    added = statnlp.convert(model, add_words=["new", "w0"])
    average = 1 / len(added.vocabulary)
    assert 10 ** added.logprob("new") == pytest.approx(average, rel=1e-4)
    raised = (1 - 2 * average) * 10 ** model.logprob("w0") + average
    assert 10 ** added.logprob("w0") == pytest.approx(raised, rel=1e-4)
    added = statnlp.convert(model, add_words=[*model.vocabulary[3:], *(f"name{n}" for n in range(5000))])
    assert 10 ** (added.logprob("</s>") - model.logprob("</s>")) == pytest.approx(0.95, rel=1e-4)


def test_a_likelier_word_is_not_lowered(model):
    with pytest.warns(StatNLPWarning, match="w0.*likelier"):
        assert statnlp.convert(model, add_words={"w0": 1e-6}).logprob("w0") == model.logprob("w0")
    close = 0.99 * 10 ** model.logprob("w0")
    added = statnlp.convert(model, add_words={"w0": close, "new": 0.2})
    assert 10 ** added.logprob("w0") == pytest.approx(close, rel=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        "Zoë 0.001\nAnn\n",
        "\ufeffZoë\t1e-3\r\n\r\nAnn\t\r\n",
        "Zoë  0.1%\rAnn",
        'Our names,\n,\n"Word","Probability"\n"Zoë","0.001"\n"Ann",\n',
        "WORD;PROB\nZoë;0,001\nAnn;\n",
        "sep=;\r\nword;probability\r\nZoë;0,001\r\nAnn;\r\n",
        "sep=|\nZoë|0.001\nAnn\n",
        "word probability\nZoë, .001\nZoë 0.0001\n Ann\nAnn\n",
        "# names, 2024\nword,probability\nZoë 0.001 # a name\n## 2 more\nAnn\t# 0.5 was too much\n",
    ],
)
def test_a_list_as_people_save_it(model, content, entries, tmp_path):
    (tmp_path / "words.csv").write_bytes(content.encode())
    wanted = entries(statnlp.convert(model, add_words=[("Zoë", 0.001), "Ann"]))
    assert entries(statnlp.convert(model, add_words=tmp_path / "words.csv")) == wanted


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ok\nname 25\n", "line 2.*probability"),
        ("Ann\nword,probability\nBob,0.1\n", "line 2.*header"),
        ("name -4.5\n", "above 0"),
        ("name\tN EY M\n", "at most a probability"),
        ("name,0.1,7\n", "probability"),
        ("ok\nZORK Z AO R K\n", "line 2.*pronunciation"),
        ("ZORK 1.0 z ao r k\n", "pronunciation"),
        ("Zork 0.01 name\n", "one word"),
        ("0.01 Zork\n", "one word"),
        ("0.01,Zork\n", "one word"),
        ("Zork=0.01\n", "one word"),
        ('"Zork","0.01","name"\n', "one word"),
        (";;; names\n", "one word"),
        ("#names\n", "comment"),
        *[
            (f"Ann,0.001\n{row}\n", "line 2.*blank")
            for row in (",0.0002", "\t0.0002", " 2e-4", ";0,0002", '"",0.0002', ", 0.1", ",,1%", ",Bob", '""')
        ],
        *[(f"{row}\nAnn\n", "line 1.*header") for row in ("word", "Name", '"Words"', "term,", "new_words")],
        ("Our names,\n,\nword,\nAnn,\n", "line 3.*header"),
        ("New York 0.001\n", "double quotes"),
        ("Windows 10,1e-05\n", "comma"),
        ("name\tN EY M\t0.1\n", "pronunciation"),
        ("Zork 0.01,0.02\n", "one word"),
        ("# 0.01\n", "comment"),
        ("a 0.6\nb 0.5\n", "sum to 1.1"),
        ("</s>\n", "marks sentences"),
        ("\n\n", "no words"),
    ],
)
def test_a_bad_list_is_refused(model, content, cause, tmp_path):
    (tmp_path / "words.txt").write_text(content)
    with pytest.raises(InputError, match=cause):
        statnlp.convert(model, add_words=tmp_path / "words.txt")


def test_quotes_make_words_of_anything(model, tmp_path):
    (tmp_path / "words.txt").write_text('"New York" 0.001 # a city\n"#tag"\n"No # one"\nC#\n12:30\n')
    added = statnlp.convert(model, add_words=tmp_path / "words.txt")
    assert set(added.vocabulary) - set(model.vocabulary) == {
        "New",
        "York",
        "#tag",
        "No",
        "#",
        "one",
        "C#",
        "12:30",
    }
    assert added.logprob("York") == pytest.approx(-3, abs=1e-5)


@pytest.mark.parametrize("separator", [",", "\t", ";", ", "])
def test_a_spreadsheet_does_not_quote_a_name(model, separator, entries, tmp_path):
    rows = [("New York", "0.001"), ("Apollo 11", "0.002"), ("San José", ""), ("word", ""), ('","', "0.003")]
    (tmp_path / "words.csv").write_text("\n".join(map(separator.join, rows)), "utf-8")
    wanted = {"New York": 0.001, "Apollo 11": 0.002, "San José": None, "word": None, ",": 0.003}
    added = statnlp.convert(model, add_words=tmp_path / "words.csv")
    assert entries(added) == entries(statnlp.convert(model, add_words=wanted))


def test_a_probability_within_a_string_is_refused(model):
    with pytest.raises(OptionError, match="pair"):
        statnlp.convert(model, add_words=["Zork 0.01\n"])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_another_encoding_gets_advice_that_can_be_followed(model, encoding, tmp_path):
    (tmp_path / "words.txt").write_text("Zoë\nAnn\n", encoding=encoding)
    with pytest.raises(InputError, match=r"line 1.*save.*UTF-8") as caught:
        statnlp.convert(model, add_words=tmp_path / "words.txt")
    assert "`" not in str(caught.value)


def test_words_go_through_the_tokenizer(sentences):
    model = statnlp.train(sentences(300), tokenizer="words", lowercase=True)
    added = statnlp.convert(model, add_words={"New York!": 0.001})
    assert set(added.vocabulary) - set(model.vocabulary) == {"new", "york", "!"}
    assert added.evaluate(["NEW YORK!"]).oovs == 0


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
@pytest.mark.parametrize("name", ["base", "no_unk", "unigram_only", "positive_backoff", "missing_context"])
def test_files_of_other_toolkits(name, cases, entries):
    added = statnlp.convert(cases / f"{name}.arpa", add_words={"new": 0.01})
    assert added.logprob("new") == pytest.approx(-2, abs=1e-4)
    assert largest_sum_error(added, entries) < 1e-5


@pytest.mark.parametrize("format", ["binary", "arpa", "compact", "kenlm", "kenlm-trie"])
@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
def test_every_format_under_a_budget(model, format, tmp_path, tune):
    probes, path = ["w1 new w2", "new w150"], tmp_path / "model"
    wanted = statnlp.convert(model, add_words=["new", "w150"]).score_batch(probes)
    model.save(path, format=format)
    tune(column_bytes=0, table_bytes=0, task_rows=200)
    added = statnlp.convert(path, add_words=["new", "w150"], memory="2G", temp_dir=tmp_path)
    np.testing.assert_allclose(added.score_batch(probes), wanted, rtol=1e-5)


def test_placeholder_lower_orders_are_refused(sentences):
    with pytest.raises(OptionError, match="placeholders"):
        statnlp.convert(statnlp.train(sentences(50), smoothing="mle"), add_words=["new"])


def test_the_command_counts_lacking_words_and_spares_its_list(model, cli, tmp_path):
    model.save(tmp_path / "model.slm")
    (tmp_path / "vocab.txt").write_text("w0\nw1\nAnn\nBob\nCy\n")
    (tmp_path / "new.txt").write_text("Ann 0.01\n")
    command = "convert", "model.slm", "--vocab", "vocab.txt", "--add-words", "new.txt", "--out"
    assert "lacks 2 of the 5" in cli(*command, "out.arpa").stderr
    assert statnlp.load(tmp_path / "out.arpa").vocabulary[3:] == ["Ann", "w0", "w1"]
    with pytest.raises(OptionError, match="overwritten"):
        statnlp.convert(model, add_words=tmp_path / "new.txt", out=tmp_path / "new.txt")
