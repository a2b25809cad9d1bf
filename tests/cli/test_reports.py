import numpy as np
import pytest

from pysample import SamplerChain, sweep
from pysample.reports.tables import Table, percent

TENTHS = np.log([0.1, 0.2, 0.3, 0.4])


def test_an_explanation_prints_as_a_table():
    explanation = SamplerChain(top_k=1).explain(TENTHS, top=2)
    assert str(explanation).splitlines() == [
        "stage  tokens    entropy  mass kept      top 1     top 2",
        "input       4  1.85 bits     100.0%   #3 40.0%  #2 30.0%",
        "top_k       1  0.00 bits      40.0%  #3 100.0%",
    ]
    assert "'d' 40.0%" in str(explanation.table("abcd".__getitem__))
    assert explanation._repr_html_().count("<tr>") == 3


def test_cells_stay_text():
    table = Table(["a_b"], [["<b>|*x* _y_ $z$\n\x1b"]], "<")
    assert str(table).splitlines()[1:] == [r"<b>|*x* _y_ $z$\n\x1b"]
    assert table.markdown().splitlines() == ["| a_b |", "| :--- |", r"| \<b\>\|\*x\* \_y\_ \$z\$\\n\\x1b |"]
    assert "&lt;b&gt;" in table.html()


def test_wide_characters_stay_aligned():
    assert str(Table(["abcd", "x"], [["猫", "y"]], "<<")).splitlines() == ["abcd  x", "猫    y"]


def test_a_rounded_share_never_claims_all_or_nothing():
    assert [percent(share) for share in (0, 1e-5, 0.5, 0.9999, 1)] == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]


def test_sweep_keeps_the_other_settings_and_the_history_and_leaves_the_chain_alone():
    chain = SamplerChain(presence_penalty=50, seed=1)
    chain.accept(3)
    result = sweep(chain, TENTHS, "top_k", np.arange(1, 3))
    assert [report.top_ids.tolist() for report in result.reports] == [[2], [2, 1]]
    assert [report.mass_kept for report in result.reports] == pytest.approx([0.3, 0.5], rel=1e-5)
    assert [type(point["value"]) for point in result.to_dict()["points"]] == [int, int]
    assert (chain.settings, chain.history) == ({"presence_penalty": 50}, [3])


@pytest.mark.parametrize(
    ("setting", "values", "error"),
    [("top_p", [], ValueError), ("top_p", "0.5", ValueError), ("top_p", [2], ValueError), ("topp", [1], TypeError)],
)
def test_bad_sweep(setting, values, error):
    with pytest.raises(error, match="top_p"):
        sweep(SamplerChain(), TENTHS, setting, values)
