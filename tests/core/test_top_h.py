"""Top-h against transformers' own."""

import numpy as np
import pytest
from random_chains import pick, zipf_row


def test_the_same_tokens_stay(make):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    rng, counts = np.random.default_rng(0), set()
    for _ in range(200):
        row, top_h = zipf_row(rng, pick(rng, [2, 30, 100, 101, 20000]), rng.uniform(0.2, 4)), 1 - rng.random()
        row[1:][rng.random(len(row) - 1) < pick(rng, [0, 0.5])] = -np.inf
        theirs = transformers.TopHLogitsWarper(top_h)(None, torch.from_numpy(row).double()[None])[0].numpy()
        ours = make(top_h=top_h).filter(row)
        np.testing.assert_allclose(ours, theirs - theirs.max(), atol=1e-5)
        counts.add(np.isfinite(ours).sum())
    assert len(counts) > 20
