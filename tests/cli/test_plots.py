from pathlib import Path

import numpy as np
import pytest

from pysample import SamplerChain, sweep
from pysample.plots import plot_stages, plot_sweep

pytest.importorskip("matplotlib")

TENTHS = np.log([0.1, 0.2, 0.3, 0.4])


def bars(axes):
    return {group.get_label(): pytest.approx(list(group.datavalues), abs=1e-3) for group in axes.containers}


def test_each_token_is_drawn_under_the_stage_that_removed_it():
    chain = SamplerChain(top_k=3, xtc_probability=1, xtc_threshold=0.3)
    _, leaders = plot_stages(chain, TENTHS, "abcd".__getitem__).axes
    assert [label.get_text() for label in leaders.get_xticklabels()] == ["'d'", "'c'", "'b'", "'a'"]
    assert bars(leaders) == {
        "input": [30, 20],
        "input, removed by top_k": [10],
        "input, removed by xtc": [40],
        "after the last stage": [0, 60, 40, 0],
    }


def test_the_mask_is_drawn_as_a_stage():
    _, leaders = plot_stages(SamplerChain(allowed_ids=[0, 2]), TENTHS).axes
    assert bars(leaders) == {
        "input": [30, 10],
        "input, removed by mask": [40, 20],
        "after the last stage": [0, 75, 0, 25],
    }


def test_a_sweep_is_drawn_in_the_order_of_its_values():
    tokens, _, _, shares = plot_sweep(sweep(SamplerChain(), TENTHS, "top_k", [4, 1], top=1)).axes
    assert tokens.lines[0].get_xydata().tolist() == [[1, 1], [4, 4]]
    assert bars(shares) == {"#3": [100, 40], "the rest": [0, 60]}


@pytest.mark.parametrize("command", ["explain --temp 0", "sweep temp 0 1 --logits"])
def test_plot_flag_with_a_token_that_is_no_valid_formula(cli, command):
    cli(command + """ '{"$^^$": 1, "b": 0}' --plot picture.png""")
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "cause"), [("picture", "ending"), ("a.docx", "docx"), ("no/a.png", "No such file")])
def test_bad_plot_file(cli, name, cause):
    assert cause in cli.mistake(f"explain 1 2 --plot {name}")
