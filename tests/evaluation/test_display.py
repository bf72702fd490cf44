"""Results in a terminal and in a notebook."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

import statnlp
from statnlp._runtime.terminal import Table

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.errors.StatNLPWarning")


@pytest.fixture(scope="module")
def comparison(sentences):
    smoothing = ["modified-kneser-ney", "lidstone:delta=0.001", "mle", "stupid-backoff"]
    return statnlp.compare(sentences(60), orders=[2], smoothing=smoothing, bootstrap=2)


@pytest.fixture(scope="module")
def table(sentences):
    return statnlp.count_table(sentences(100), 5, rows=3)


def cells_of(html):
    rows = ElementTree.fromstring(f"<div>{html}</div>").iter("tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def test_a_terminal_shows_every_cell_within_80_columns(comparison, table):
    for result in (comparison, table):
        assert max(map(len, str(result).splitlines())) <= 80
        assert all(cell in str(result) for row in cells_of(result._repr_html_())[1:] for cell in row)


def test_html_is_escaped(comparison, table):
    name = "<script>alert('$a$ & b')</script>"
    html = replace(comparison, models=(replace(comparison.best, smoothing=name),))._repr_html_()
    assert cells_of(html)[1][1] == name
    header, *rows = cells_of(replace(table, r_star={name: [1, 2, 3]})._repr_html_())
    assert (header, [row[2] for row in rows]) == (["r", "N_r", name], ["1", "2", "3"])


def test_wide_characters_take_two_columns():
    assert str(Table([("牛奶", 1), ("cafe\u0301", 2), ("a", 3)])) == "牛奶  1\ncafe\u0301  2\na     3"


def test_a_plot_without_a_path_is_a_figure(comparison, table, tmp_path):
    figures = pytest.importorskip("matplotlib.figure")
    for result in (table, comparison):
        figure = result.plot()
        assert isinstance(figure, figures.Figure)
        assert figure._repr_png_().startswith(b"\x89PNG")
    (best,) = (text for text in figure.axes[1].texts if text.get_text().strip() == "best")
    assert (best.get_position(), best.get_transform()) == ((0, 0), figure.axes[1].transData)
    assert table.plot(tmp_path / "a.svg") is None
    assert (tmp_path / "a.svg").exists()
