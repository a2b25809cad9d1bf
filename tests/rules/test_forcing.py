"""take_forced, where a stage has a say."""

import numpy as np
import pytest

from pysample import sample_batch


@pytest.mark.parametrize(
    ("settings", "forced"),
    [
        ({"allowed_ids": [1, 2], "logit_bias": {2: -np.inf}}, [1] * 5),
        ({"allowed_ids": [1, 2], "eos_token_ids": [2], "min_tokens": 2}, [1, 1]),
        ({"allowed_ids": [1, 2], "begin_suppress_tokens": [2], "mirostat": 2}, [1]),
        ({"allowed_ids": [1, 7], "vocab_size": 5}, [1] * 5),
        ({"allowed_ids": [1, 2], "logit_bias": {2: -30}, "top_k": 1}, []),
        ({"allowed_ids": [1, 2], "sampler_sequence": ["top_k", "bans"], "top_k": 1, "bad_words_ids": [[2]]}, []),
        ({"forced_tokens": [1, 2, 3], "bad_words_ids": [[2, 3]]}, [1, 2]),
    ],
)
def test_what_the_bans_leave_is_taken_as_if_drawn(make, settings, forced):
    chain = make(**settings, seed=1)
    twin = chain.copy()
    assert chain.take_forced(5) == forced == [twin.sample(np.linspace(-3, 9, 8)) for _ in forced]
    assert chain.__getstate__() == twin.__getstate__()


def test_an_allowed_id_outside_a_batchs_rows_names_its_row(make):
    with pytest.raises(ValueError, match="allowed_ids has id 9") as caught:
        sample_batch([make(), make(allowed_ids=[9])], np.zeros((2, 4)))
    assert caught.value.row == 1
