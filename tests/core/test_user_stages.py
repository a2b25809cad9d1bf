import pickle
from functools import partial

import numpy as np
import pytest

from pysample import SamplerChain, sample_batch


def test_a_stage_sees_the_candidates_as_they_stand(make):
    seen = []

    def drop_best(ids, logits):
        seen.append((ids.tolist(), logits.tolist(), ids.dtype, logits.dtype))
        logits[0] = -np.inf
        return logits

    chain = make(["top_k", "temperature", drop_best], top_k=3, temperature=0.5)
    assert chain.filter([1, 4, 0, 2]).tolist() == [-2, -np.inf, -np.inf, 0]
    assert seen == [([1, 3, 0], [8, 4, 2], np.int64, np.float64)]
    assert [stage.name for stage in chain.explain([1, 4, 0, 2]).stages] == [
        "input",
        "top_k",
        "temperature",
        "drop_best",
    ]


def test_new_logits_leave_the_order_alone(make):
    assert make(["top_k", lambda ids, logits: -logits], top_k=3).sample([1, 3, 2], u=0) == 1


@pytest.mark.parametrize(
    ("stage", "error", "message"),
    [
        (lambda ids, logits: None, ValueError, "must return 3 logits"),
        (lambda ids, logits: logits[:1], ValueError, "must return 3 logits"),
        (lambda ids, logits: [0, np.nan, 0], ValueError, "for id 1"),
        (lambda ids, logits: [0, 0, np.inf], ValueError, "for id 2"),
        (lambda ids, logits: logits - np.inf, ValueError, "No token is left"),
        (lambda ids, logits: 1 / 0, ZeroDivisionError, "division"),
        (lambda ids, logits: exit(), SystemExit, None),
    ],
)
def test_a_failing_stage_changes_nothing(make, stage, error, message):
    chain = make([stage])
    before = chain.__getstate__()
    with pytest.raises(error, match=message):
        chain.sample([1, 2, 3])
    assert chain.__getstate__() == before


def test_a_stage_may_sample_from_another_chain(make):
    other, row = SamplerChain(top_p=0.9), np.linspace(0, 5, 9000)

    def meddle(ids, logits):
        other.sample(np.zeros(50000))
        return logits

    np.testing.assert_array_equal(make([meddle, "top_k"], top_k=500).filter(row), make(top_k=500).filter(row))


def test_a_stage_may_read_its_chain_but_not_change_it(make):
    chain = make([lambda ids, logits: np.where(ids == len(chain.history), 0, -np.inf)])
    assert [chain.sample([0, 0, 0]) for _ in range(2)] == [0, 1]
    for change in (
        lambda: chain.sample([0]),
        lambda: chain.accept(1),
        lambda: chain.rewind(1),
        lambda: chain.update(min_keep=2),
        lambda: chain.reset(),
        lambda: sample_batch([chain], [[0]]),
    ):
        chain.update(sampler_sequence=[lambda ids, logits, change=change: change()])
        with pytest.raises(RuntimeError, match="own chain"):
            chain.sample([0, 0, 0])
        assert chain.history == [0, 1]


@pytest.mark.parametrize("change", [SamplerChain.reset, lambda chain: chain.accept([1] * 33)])
def test_a_stage_may_not_change_another_chain_of_its_batch(make, change):
    earlier = make([lambda ids, logits: logits])
    with pytest.raises(RuntimeError, match="its batch") as caught:
        sample_batch([earlier, make([lambda ids, logits: change(earlier)])], np.zeros((2, 8)))
    assert caught.value.row == 1
    assert [earlier.sample([0])] == earlier.history


def unseen(ids, logits, history):
    assert not history.flags.writeable
    return np.where(np.isin(ids, history), -np.inf, logits)


def test_a_stage_gets_the_history_of_the_chain_that_runs_it(make):
    chain = make([unseen, "temperature"], temperature=0)
    twins = [chain.copy(), pickle.loads(pickle.dumps(chain)), *chain.spawn(1)]
    for each in (chain, *twins):
        assert [each.sample([3, 2, 1]) for _ in range(3)] == [0, 1, 2]
    chain.rewind(2), twins[0].reset()
    assert sample_batch([chain, twins[0]], [[3, 2, 1]] * 2).tolist() == [1, 0]


def test_the_logits_may_be_called_history(make):
    assert make([lambda ids, history: -history, "temperature"], temperature=0).sample([3, 2, 1]) == 2


def test_a_history_that_the_user_has_bound_is_kept(make):
    bound = np.array([0])
    bound.flags.writeable = False
    assert make([partial(unseen, history=bound), "temperature"], temperature=0).sample([3, 2, 1]) == 1
