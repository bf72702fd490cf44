import csv
import json
import math
from pathlib import Path

import pytest
from reference.topic_samples import sample_texts

from statnlp._cli.main import run


@pytest.fixture
def statnlp(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, as importing scikit-learn for each would take most of the time."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more, status=0):
        returned, printed = run([*line.split(), *map(str, more)]), capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return call


@pytest.fixture
def posts(statnlp):
    texts, labels = sample_texts(words=300, length=60)
    write_table("posts.csv", [("text", "label"), *zip(texts, labels, strict=True)])
    return labels


def write_table(name, rows, encoding="utf-8", **options):
    with open(name, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **options).writerows(rows)


def read_table(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


@pytest.mark.parametrize("method", ["em", "kmeans"])
@pytest.mark.parametrize("case", ["docs_long.txt", "docs_one_letter.txt"])
def test_two_plain_groups(statnlp, cases, case, method):
    for seed in range(5):
        statnlp(f"cluster -k 2 --out out.csv --seed {seed} --method {method}", cases / case)
        assert [row["cluster"] for row in read_table("out.csv")] == list("0011")
        assert all(0.5 < float(row["confidence"]) <= 1 for row in read_table("out.csv"))


@pytest.mark.parametrize("method", ["em", "kmeans"])
def test_duplicates_leave_a_cluster_empty(statnlp, cases, method):
    for seed in range(5):
        printed = statnlp(
            f"cluster -k 3 --out out.csv --seed {seed} --method {method}", cases / "docs_duplicates.txt"
        )
        assert "Cluster 2: empty" in printed.out
        assert "1 of the 3 clusters is empty" in printed.err
        assert [row["cluster"] for row in read_table("out.csv")] == list("0011")
        assert all(math.isfinite(float(row["confidence"])) for row in read_table("out.csv"))
    refusal = statnlp(f"cluster -k 5 --method {method}", cases / "docs_duplicates.txt", status=1)
    assert "more clusters (5) than documents" in refusal.err


def test_an_empty_document_gets_the_prior(statnlp, cases):
    for seed in range(5):
        statnlp(f"cluster -k 2 --out out.tsv --seed {seed}", cases / "docs_empty_doc.txt")
        rows = read_table("out.tsv", delimiter="\t")
        assert [row["document"] for row in rows] == list("12345")
        assert rows[0]["cluster"] == rows[1]["cluster"] != rows[3]["cluster"] == rows[4]["cluster"]
        assert float(rows[2]["confidence"]) == pytest.approx(0.5, abs=0.01)
        assert (rows[2]["cluster"], rows[2]["margin"]) == ("", "0.0")


@pytest.mark.parametrize("method", ["em", "kmeans"])
def test_clusters_are_reported_saved_and_applied(statnlp, posts, method):
    line = f"cluster posts.csv -k 4 --method {method} --label-field label --json --out a.csv --save model"
    report = json.loads(statnlp(line).out)
    assert (report["nmi"], report["purity"]) == (pytest.approx(1), 1)
    rows = {row["document"]: row for row in read_table("a.csv")}
    assert [row["label"] for row in rows.values()] == posts
    for cluster in report["clusters"]:
        assert (cluster["size"], len(cluster["top_words"])) == (50, 10)
        assert [rows[one["document"]]["cluster"] for one in cluster["typical"]] == [
            str(cluster["cluster"])
        ] * 3
    assert statnlp("classify predict model posts.csv --label-field label").out == Path("a.csv").read_text(
        "utf-8"
    )


def test_a_range_is_chosen_from_and_plotted(statnlp, posts):
    pytest.importorskip("matplotlib")
    printed = statnlp("cluster posts.csv -k 2:7 --plot a.svg").out
    assert [line.split()[0] for line in printed.splitlines() if line.endswith("chosen")] == ["4"]
    assert "Standard" in printed
    assert all(
        text in Path("a.svg").read_text("utf-8")
        for text in ("Restart 4", "Cluster 3 (50)", "Held-out", "Annealing")
    )


def test_a_spreadsheet_reads_as_a_clean_file(statnlp):
    rows = [("red fox;\nred hen", "a"), ("red hen", "a"), ("blue sea", "b"), ("blue, sky", "b")]
    write_table("clean.csv", [("text", "label"), *rows], lineterminator="\n")
    write_table("sheet.csv", [("Text", "LABEL"), *rows], "utf-8-sig", delimiter=";")
    clean, sheet = (statnlp(f"cluster {name}.csv -k 2 --label-field label") for name in ("clean", "sheet"))
    assert clean == sheet
    assert "Purity" in clean.out


def test_text_stays_text(statnlp):
    pytest.importorskip("matplotlib")
    texts = ["=1+1", " +A1", "-2+3", "@SUM(A1)", "\t=A1", "a;=A1", "\x1b[2Jred", r"$\nonsense$"]
    write_table("a.csv", [("id", "text", "label"), *((text, text, text) for text in texts)])
    line = "cluster a.csv -k 1 --typical 9 --tokenizer whitespace --id-field id --label-field label"
    assert "\x1b" not in statnlp(line, "--out", "out.csv", "--plot", "a.png").out
    expected = ["'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "'=A1", "a;'=A1", r"\x1b[2Jred", r"$\nonsense$"]
    for column in ("document", "label", "text"):
        assert [row[column] for row in read_table("out.csv")] == expected


def test_train_predict_and_evaluate(statnlp, posts):
    assert "topic3" in statnlp("classify train posts.csv --out model").out
    rows = statnlp("classify predict model posts.csv --json").out.splitlines()
    assert [json.loads(row)["class"] for row in rows] == posts
    for how in ("", "--folds 3", "--model model"):
        result = json.loads(statnlp(f"classify evaluate posts.csv --json {how}").out)
        assert (result["accuracy"], result["confusion"][1]) == (1, [0, 50, 0, 0])
    assert "Held out   1.0000" in statnlp("classify evaluate posts.csv --bootstrap 3").out


def test_unlabelled_documents_teach_new_words(statnlp):
    write_table("a.csv", [("text", "label"), ("red", -1), ("blue", 1), ("red fox", ""), ("blue sea", "")])
    Path("new.txt").write_text("sea\nfox\n")
    assert "2 without a label" in statnlp("classify train a.csv --out model").out
    statnlp("classify predict model new.txt --out out.csv")
    assert [row["class"] for row in read_table("out.csv")] == ["1", "-1"]


def test_a_pipe(cli):
    result = cli("cluster", "-", "-k", 2, "--out", "-", stdin="red fox\nblue sea\nred fox\n")
    assert [line.split(",")[1] for line in result.stdout.splitlines()] == ["cluster", "0", "1", "0"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("cluster posts.csv -k 9:2", 2, "a range such as 5:30"),
        ("cluster posts.csv -k 2:4 --method kmeans", 2, "no likelihood"),
        ("cluster posts.csv -k 2 --method kmeans --hard", 2, "--hard applies only"),
        ("cluster posts.csv -k 2 --ngrams 3", 2, "such as 1,3"),
        ("cluster posts.csv -k 2 --keep-columns", 2, "rows of --out"),
        ("cluster posts.csv -k 2 --out a.pq", 2, "Parquet"),
        ("cluster posts.csv -k 2 --plot a.doc", 2, ".png"),
        ("cluster posts.csv -k 2 --out posts.csv", 2, "also an input"),
        ("cluster posts.csv -k 2 --stop-words klingon", 2, "a file of words"),
        ("cluster posts.csv -k 2 --field body --out a.csv", 1, "posts.csv, line 1: the header has no column"),
        ("cluster posts.csv -k 2 --out absent/a.csv", 1, "create its folder"),
        ("classify predict posts.csv posts.csv", 1, "not a statnlp binary file"),
        ("classify evaluate posts.csv --folds 201", 2, "--folds"),
        ("classify evaluate posts.csv --folds 2 --bootstrap 2", 2, "only one of"),
    ],
)
def test_a_fault_is_one_line_and_leaves_no_file(statnlp, posts, line, status, message):
    (fault,) = statnlp(line, status=status).err.splitlines()
    assert message in fault
    assert [path.name for path in Path().iterdir()] == ["posts.csv"]


def test_a_folder_without_subfolders_has_no_labels(statnlp):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("red fox")
    assert "a subfolder" in statnlp("classify train notes --out model", status=1).err


def test_the_outputs_name_tells_the_truth(statnlp, posts):
    statnlp("cluster posts.csv -k 2 --n-init 1 --out out.json")
    assert len(json.loads(Path("out.json").read_text())) == len(posts)
    assert ".xlsx" in statnlp("cluster posts.csv -k 2 --out out.xlsx", status=2).err
    assert "choose another --save" in statnlp("cluster posts.csv -k 2 --save posts.csv", status=2).err


@pytest.mark.parametrize("method", ["em", "kmeans"])
def test_blank_lines_swell_no_cluster_and_figures_describe_none(statnlp, method):
    Path("notes.txt").write_text("goal puck 0 0 0 1 1\n" * 3 + "bread dough\n" * 3 + "\n \n")
    report = json.loads(statnlp(f"cluster notes.txt -k 2 --json --method {method}").out)
    assert [cluster["size"] for cluster in report["clusters"]] == [3, 3]
    words = sorted(word for cluster in report["clusters"] for word, _ in cluster["top_words"])
    assert words == ["bread", "dough", "goal", "puck"]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([("red", "Caf\u00e9"), ("blue", "Cafe\u0301")], "only one class"),
        ([("red", "1"), ("blue", "1.0")], "only one class"),
        ([("red", "1"), ("blue", "NA")], "'NA' counts as a class"),
        ([("red", "1"), ("blue", "2"), ("green", "3")], "as if the labels were ids"),
    ],
)
def test_training_that_cannot_work_gets_a_warning(statnlp, rows, warning):
    write_table("odd.csv", [("text", "label"), *rows])
    assert warning in statnlp("classify train odd.csv --out odd.sdm").err


def test_a_topic_mixture_is_not_saved_as_arpa(statnlp, posts):
    assert "no ARPA form" in statnlp("topics train posts.csv --out topics.arpa.gz", status=2).err


def test_info_describes_a_document_model(statnlp):
    formats = Path(__file__).parents[1] / "formats" / "v1"
    facts = json.loads(statnlp("info --json", formats / "naive-bayes.sdm").out)
    assert (facts["estimator"], facts["classes"]) == ("NaiveBayes", ["land", "water"])
    assert json.loads(statnlp("info --json", formats / "kmeans.sdm").out)["n_clusters"] == 2


def test_words_that_the_plots_font_lacks(statnlp):
    pytest.importorskip("matplotlib")
    Path("notes.txt").write_text("火箭 轨道\n面包 面粉\n", encoding="utf-8")
    assert statnlp("cluster notes.txt -k 2 --plot plot.png").err.count("font lacks") == 1
    assert not statnlp("cluster notes.txt -k 2 --plot plot.svg").err
    assert "火箭</text>" in Path("plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "options", "new", "expected"),
    [
        ([("the bus 😀", "good"), ("the bus 😡", "bad")] * 2, "", "😀\n😡\n", ["good", "bad"]),
        (
            [("我想喝牛奶", "饮食"), ("牛奶很甜", "饮食"), ("我想看奶牛", "动物"), ("奶牛很大", "动物")],
            "--tokenizer chars --ngrams 1,2",
            "牛奶\n奶牛\n",
            ["饮食", "动物"],
        ),
    ],
)
def test_emoji_and_the_order_of_characters_decide(statnlp, rows, options, new, expected):
    write_table("a.csv", [("text", "label"), *rows])
    Path("new.txt").write_text(new, encoding="utf-8")
    assert new.split()[0] in statnlp(f"classify train a.csv --out model {options}").out
    assert not statnlp("classify predict model new.txt --out out.csv").err
    assert [row["class"] for row in read_table("out.csv")] == expected


def test_whole_rows_are_kept_and_unknown_documents_left_blank(statnlp):
    rows = [
        ("007", 'red "fox",\n' + "red " * 50, "-a"),
        ("=1", "blue\tsea", "b"),
        ("", "what", ""),
        ("NA", "", ""),
    ]
    write_table("known.csv", [("id", "text", "label"), *rows[:2]])
    statnlp("classify train known.csv --out model")
    write_table("a.csv", [("id", "text", "label"), *rows])
    for name, separator in {"out.csv": ",", "out.tsv": "\t"}.items():
        (warning,) = statnlp(f"classify predict model a.csv --keep-columns --out {name}").err.splitlines()
        assert "2 of 4 documents" in warning
        written = read_table(name, delimiter=separator)
        assert list(written[0]) == ["id", "text", "label", "class", "confidence", "margin"]
        assert [tuple(row.values())[:3] for row in written] == rows
        assert [row["class"] for row in written] == ["'-a", "b", "", ""]


def test_records_keep_their_own_fields(statnlp):
    records = [{"text": "=red fox", "cluster": 7, "at": {"x": [1]}}, {"text": "blue sea", "n": None}]
    Path("a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    assert "predicted_cluster" in statnlp("cluster a.jsonl -k 2 --keep-columns --out out.json").err
    written = json.loads(Path("out.json").read_text())
    assert [dict(list(row.items())[:-3]) for row in written] == records
    assert [row["predicted_cluster"] for row in written] == [0, 1]
    statnlp("cluster a.jsonl -k 2 --keep-columns --out out.csv")
    assert list(read_table("out.csv")[0].values())[:4] == ["'=red fox", "7", '{"x": [1]}', ""]


def test_only_a_tables_own_cells_stay_as_they_are(statnlp):
    Path("a.tab").write_text("text\tn\n=red fox\t1\n")
    Path("b.jsonl").write_text('{"text": "=blue sea", "n": 2}\n')
    statnlp("cluster a.tab b.jsonl -k 2 --keep-columns --out out.tab")
    assert [row["text"] for row in read_table("out.tab", delimiter="\t")] == ["=red fox", "'=blue sea"]


def test_stop_words_are_joined_without_their_comments(statnlp):
    Path("a.stop").write_text("# fox and hen\nred  # sea\n")
    Path("b.stop").write_text(" | hen\nblue | sea\n")
    Path("notes.txt").write_text("the red fox hen\nthe blue sea sky\n")
    line = "cluster notes.txt -k 2 --json --stop-words a.stop --stop-words b.stop"
    assert json.loads(statnlp(line).out)["words"] == 5
    assert json.loads(statnlp(f"{line} --stop-words english").out)["words"] == 4


def test_an_empty_stop_list_is_not_blamed_on_the_documents(statnlp, posts):
    Path("a.stop").touch()
    assert (
        "the stop list a.stop is empty" in statnlp("cluster posts.csv -k 2 --stop-words a.stop", status=1).err
    )


def test_clusters_are_shown_against_labels(statnlp):
    rows = [("red fox", "a"), ("red fox", "a"), ("red fox", "b"), ("blue sea", "b"), ("blue sea", "")]
    write_table("a.csv", [("text", "label"), *rows])
    line = "cluster a.csv -k 2 --label-field label"
    assert "Label  0  1\na      2  .\nb      1  1\n" in statnlp(line).out
    clusters = json.loads(statnlp(f"{line} --json").out)["clusters"]
    assert [cluster["labels"] for cluster in clusters] == [{"a": 2, "b": 1}, {"b": 1}]


@pytest.mark.parametrize("classes", [24, 60])
def test_tables_fit_a_terminal(statnlp, classes):
    texts = [" ".join(f"a_long_word_{at}_{word}" for word in range(12)) for at in range(classes)]
    write_table("a.csv", [("text", "label"), *[(text + end, text) for end in ".!" for text in texts]])
    for line in (
        "classify train a.csv --out model",
        "classify evaluate a.csv --folds 2",
        f"cluster a.csv -k {classes} --n-init 1 --label-field label",
    ):
        assert max(map(len, statnlp(line).out.splitlines())) <= 80
