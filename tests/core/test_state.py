"""History, rewinding, updates, copies and stored chains."""

import copy
import dataclasses
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pysample import SamplerChain

ROW = -np.log(np.arange(1, 301.0))[np.arange(300) * 7 % 300]
STATEFUL = {
    "repeat_penalty": 1.2,
    "frequency_penalty": 0.1,
    "penalty_scope": "output",
    "dry_multiplier": 0.8,
    "dry_sequence_breakers": [[5], [0, 43]],
    "no_repeat_ngram_size": 3,
    "min_tokens": 4,
    "eos_token_ids": [0],
    "logit_bias": {1: -np.inf, 2: 1.5},
    "xtc_probability": 0.5,
    "xtc_threshold": 0.02,
}
PICKERS = [{"mirostat": 1}, {"mirostat": 2}, {"adaptive_target": 0.2}]
STORED = Path(__file__).parent / "stored"


def tokens(chain, count=20):
    return [chain.sample(ROW) for _ in range(count)]


@pytest.fixture(params=PICKERS, ids=str)
def used(make, request):
    chain = make(**STATEFUL, **request.param, seed=11)
    chain.accept_prompt([3, 4, 3, 4, 999])
    tokens(chain, 10)
    return chain


def test_history(make):
    chain = make(temperature=0)
    chain.accept_prompt(np.array([[1, 2]])), chain.accept(3), chain.accept([]), chain.sample([0, 1], accept=False)
    chain.sample([1, 0]), chain.history.clear()
    assert chain.history == [1, 2, 3, 0]
    with pytest.raises(ValueError, match="holds 4"):
        chain.rewind(5)
    chain.rewind(0), chain.rewind(3)
    assert chain.history == [1]


@pytest.mark.parametrize("count", [1, 100])
def test_rewind_undoes_all_but_the_generators(used, count):
    before = used.__getstate__()
    tokens(used, count)
    moved = used.__getstate__()
    used.rewind(count)
    assert moved["learned"][-1] != before["learned"][-1]
    assert used.__getstate__() == before | {name: moved[name] for name in ("draw_words", "coin_words")}
    assert tokens(pickle.loads(pickle.dumps(used))) == tokens(used)


def test_an_unrecorded_draw_moves_only_the_draw_generator(used):
    before = used.__getstate__()
    used.sample(ROW, accept=False)
    assert [name for name, value in used.__getstate__().items() if value != before[name]] == ["draw_words"]


def test_accepting_a_token_chosen_elsewhere_is_like_drawing_it(used):
    follower = used.copy()
    for u in np.linspace(0, 0.99, 12):
        follower.accept(used.sample(ROW, u=u, allow=range(250)), logits=ROW, allow=range(250))
    assert follower.__getstate__() == used.__getstate__()


def test_a_token_that_could_not_be_drawn_teaches_the_picker_nothing(used):
    used.accept(1, logits=ROW)
    assert used.history[-1] == 1
    assert used.__getstate__()["learned"][-1] == used.__getstate__()["learned"][-2]
    for arguments, message in [((300,), "outside the row"), (([1, 2],), "one token")]:
        with pytest.raises(ValueError, match=message):
            used.accept(*arguments, logits=ROW)


@pytest.mark.parametrize("duplicate", [SamplerChain.copy, copy.copy, copy.deepcopy])
def test_a_copy_continues_with_the_same_tokens(used, duplicate):
    twin = duplicate(used)
    assert tokens(twin) == tokens(used)


def test_a_copy_with_a_seed_goes_its_own_way(make):
    chain = make(seed=1)
    history, twin = tokens(chain, 3), chain.copy(seed=2)
    assert (twin.seed, twin.history) == (2, history)
    assert tokens(twin) == tokens(make(seed=2)) != tokens(chain)


def test_reset(used, make):
    used.reset()
    assert tokens(used) == tokens(make(**used.settings, seed=11)) == used.history
    used.reset(4), tokens(used), used.reset()
    assert used.seed == 4
    unseeded = make()
    assert len({unseeded.reset() or unseeded.seed for _ in range(4)}) > 1


def test_update_keeps_history_generators_and_an_unchanged_picker(used):
    before = used.__getstate__()
    used.update(temperature=0.5, repeat_last_n=3, logit_bias=None)
    assert used.__getstate__() | {"settings": None} == before | {"settings": None}
    assert used.settings["temperature"] == 0.5 and "logit_bias" not in used.settings
    assert tokens(pickle.loads(pickle.dumps(used))) == tokens(used)


def test_a_changed_picker_starts_afresh(used):
    used.update(mirostat=2, mirostat_tau=3, adaptive_target=None)
    used.rewind(2)
    assert used.__getstate__()["learned"][-1] == [6, 0]


@pytest.mark.parametrize("change", [{"top_p": 2}, {"seed": 1}, {"sampler_sequence": "k"}, {"eos_token_ids": None}])
def test_a_refused_update_changes_nothing(used, change):
    before = used.__getstate__()
    with pytest.raises((TypeError, ValueError)):
        used.update(temperature=0.5, **change)
    assert used.__getstate__() == before


def test_a_pickle_continues_in_another_process(used):
    code = "import pickle, sys; c, row = pickle.load(sys.stdin.buffer); print([c.sample(row) for _ in range(20)])"
    printed = subprocess.check_output([sys.executable, "-P", "-c", code], input=pickle.dumps((used, ROW)))
    assert json.loads(printed) == tokens(used)


def test_state_is_plain_values(used):
    restored = SamplerChain.__new__(SamplerChain)
    restored.__setstate__(json.loads(json.dumps(used.__getstate__())))
    assert tokens(restored) == tokens(used)


@pytest.mark.parametrize("path", sorted(STORED.glob("format_*.pickle")), ids=lambda path: path.stem)
def test_chains_stored_by_earlier_releases_continue(path):
    """Each file holds a chain, a row, and the tokens that the chain went on to draw. Never rewrite one."""
    chain, row, expected = pickle.loads(path.read_bytes())
    assert [chain.sample(row) for _ in expected] == expected


JUNK = [None, -1, 2**70, np.nan, "text", [], [-1], [[1]], [2**31] * 15, [0] * 624, {"top_k": "x"}, [[np.nan, 1]] * 16]


def test_damaged_state_is_refused(used):
    good = used.__getstate__()
    damaged = [good | {name: junk} for name in good.keys() - {"seed"} for junk in JUNK]
    damaged += [{name: value for name, value in good.items() if name != missing} for missing in good]
    for state in [*damaged, good | {"seed": -1}, None, []]:
        with pytest.raises(ValueError, match=r"damaged|newer pysample"):
            SamplerChain.__new__(SamplerChain).__setstate__(state)


def test_a_long_history_in_one_piece_or_many(make):
    history = np.random.default_rng(0).zipf(1.3, 3000) % 300
    whole, pieces = (make(**STATEFUL, repeat_last_n=700, seed=1) for _ in range(2))
    whole.accept(history)
    for piece in np.array_split(history, 200):
        pieces.accept(piece)
    np.testing.assert_array_equal(whole.filter(ROW), pieces.filter(ROW))


def test_format_1_follows_the_default_order_as_it_grows():
    plain = SamplerChain(top_k=5).__getstate__()
    order = "penalties dry bans top_n_sigma top_k tail_free typical top_p min_p epsilon eta xtc temperature"
    plain |= {"format": 1, "settings": {"top_k": 5, "sampler_sequence": tuple(order.split())}}
    del plain["spawned"], plain["verified"]
    chain = SamplerChain.__new__(SamplerChain)
    chain.__setstate__(plain)
    chain.update(top_a=0.5)
    assert chain.settings == {"top_k": 5, "top_a": 0.5}


class Labelled(SamplerChain):
    __slots__ = ("in_slot", "unset")

    def __init__(self, label, **settings):
        super().__init__(**settings)
        self.label, self.in_slot = label, [label]


@pytest.mark.parametrize(
    "duplicate",
    [Labelled.copy, copy.copy, copy.deepcopy, lambda c: c.spawn(1)[0], lambda c: pickle.loads(pickle.dumps(c))],
)
def test_a_subclass_keeps_its_attributes(duplicate):
    chain = Labelled("a", top_k=3)
    twin = duplicate(chain)
    assert (type(twin), twin.label, twin.in_slot, hasattr(twin, "unset")) == (Labelled, "a", ["a"], False)
    twin.sample(ROW)
    assert chain.history == []


def test_spawned_chains_keep_the_history_and_go_their_own_ways(used):
    again, state = used.copy(), used.__getstate__()
    children = used.spawn(3) + used.spawn(2)
    assert all((child.history, child.settings) == (used.history, used.settings) for child in children)
    assert used.__getstate__() == state | {"spawned": 5}
    family = [*children, *children[0].spawn(2), *pickle.loads(pickle.dumps(used)).spawn(2), used]
    assert len({chain.seed for chain in family}) == len(family)
    texts = [tokens(child) for child in children]
    assert len(set(map(tuple, texts))) == len(texts)
    assert [tokens(child) for child in again.spawn(5)] == texts


def test_spawning_is_the_same_on_both_backends_and_after_a_reset():
    chain = SamplerChain(seed=3)
    first = tokens(chain.spawn(2)[1])
    chain.reset()
    assert tokens(chain.spawn(2)[1]) == first == tokens(SamplerChain(seed=3, backend="numpy").spawn(2)[1])
    assert chain.spawn(0) == []
    with pytest.raises(ValueError, match="n must be"):
        chain.spawn(-1)


def test_a_wide_distribution_is_like_any_other():
    row = np.random.default_rng(0).normal(size=5000).astype(np.float32)
    wide = SamplerChain().distribution(row)
    assert wide.chance(7) == pytest.approx(wide.prob(7), rel=1e-6)
    assert wide.chance(5000) == 0
    assert wide.ids.tolist() == np.argsort(-row, kind="stable").tolist()
    for duplicate in (copy.copy, lambda d: pickle.loads(pickle.dumps(d)), lambda d: dataclasses.replace(d, width=5000)):
        assert repr(duplicate(SamplerChain().distribution(row))) == repr(wide)
