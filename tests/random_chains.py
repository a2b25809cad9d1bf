"""Seeded rows, masks and settings for the property tests."""

import numpy as np

from pysample.settings.stages import DEFAULT_SEQUENCE

# Around a vector, a short list, a block, the sparse limit, and 64 blocks; then some that stay in the caller's row.
EDGES = [n + d for n in (2, 16, 32, 128, 256, 512, 8192, 16384) for d in (-1, 0, 1)]
WIDE = [9000, 12345, 20000, 33000]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_width(rng):
    return pick(rng, pick(rng, [EDGES, EDGES, WIDE, range(1, 3000)]))


def zipf_row(rng, width, slope=1.1):
    return (-slope * np.log(rng.permutation(width) + 1.0) + rng.normal(0, 0.3, width)).astype(np.float32)


def random_row(rng, width):
    row = pick(
        rng,
        [
            lambda: zipf_row(rng, width, rng.uniform(0.5, 2)),
            lambda: zipf_row(rng, width, rng.uniform(0.5, 2)),
            lambda: rng.normal(0, pick(rng, [0.3, 3, 30]), width),
            lambda: np.round(zipf_row(rng, width) * 4) / 4,
            lambda: rng.integers(0, 3, width) * 1.25,
            lambda: np.sort(zipf_row(rng, width))[:: pick(rng, [1, -1])],
            lambda: np.zeros(width),
        ],
    )()
    row = (row + pick(rng, [0, 0, 20, -250, 170])).astype(np.float32)
    if rng.random() < 0.3:
        masked = rng.random(width) < pick(rng, [0.01, 0.5, 0.98])
        masked[rng.integers(width)] = False
        row[masked] = pick(rng, [-np.inf, -65504, -1e9, np.finfo(np.float32).min])
    return row


def as_bitmask(allowed):
    padded = np.append(allowed, np.zeros(-len(allowed) % 32, bool))
    return np.packbits(padded, bitorder="little").view(np.int32)


def random_mask(rng, width):
    allowed = rng.random(width) < pick(rng, [0.02, 0.5, 0.99])
    start, stop = sorted(rng.integers(0, width + 1, 2))
    ids = np.flatnonzero(allowed)
    masks = [{"allow": allowed}, {"bitmask": as_bitmask(allowed)}, {"allow": range(start, stop)}]
    if width > 2:
        masks += [{"allow": ids}, {"allow": rng.permutation(ids)}, {"allow": ids[::2], "bitmask": as_bitmask(allowed)}]
    return pick(rng, masks) if rng.random() < 0.3 else {}


def random_denial(rng, width):
    denied = rng.random(width) < pick(rng, [0.02, 0.5])
    forms = [denied, range(*sorted(rng.integers(0, width + 1, 2)))] + [np.flatnonzero(denied)] * (width > 2)
    return {"deny": pick(rng, forms)} if rng.random() < 0.2 else {}


def random_history(rng, width):
    """A few ids that repeat, some from all over the row, and some beyond it."""
    common, anywhere = rng.integers(0, min(width, 6), 400), rng.integers(0, width + 2, 400)
    if rng.random() < 0.15:
        return rng.permutation(width)[: int(width * rng.uniform(0.3, 1))]
    return np.where(rng.random(400) < pick(rng, [0.3, 0.95]), common, anywhere)[: pick(rng, [0, 5, 70, 400])]


def _sequences(rng):
    return [rng.integers(0, 8, rng.integers(1, 4)).tolist() for _ in range(rng.integers(0, 4))]


def tilt(ids, logits):
    """A user's stage that depends on the order, moves logits and removes some."""
    return np.where((ids % 7 == 3) & (np.arange(len(ids)) > 0), -np.inf, logits + (ids % 3) * 0.375)


def random_stage_settings(rng, width):
    def share():
        return float(pick(rng, [rng.random(), 1 - rng.random() ** 3 / 4, rng.random() ** 4]))

    window = pick(rng, [-1, -1, 3, 64])
    biased = rng.integers(0, width, pick(rng, [1, 20, 600])).tolist()
    return [
        {"logit_bias": {i: pick(rng, [-np.inf, 1.25, -2.5, 8.0, rng.normal()]) for i in biased}},
        {
            "repeat_penalty": pick(rng, [1, 0.9, 1.07, 1.5]),
            "frequency_penalty": pick(rng, [0, 0.125, -0.03]),
            "presence_penalty": pick(rng, [0, 1.25, -0.4]),
            "repeat_last_n": window,
            "penalty_scope": pick(rng, ["context", "output"]),
            "penalty_exempt": rng.integers(0, 8, rng.integers(3)).tolist(),
        },
        {
            "dry_multiplier": 0.75,
            "dry_base": pick(rng, [1, 1.25, 1.75]),
            "dry_allowed_length": pick(rng, [0, 1, 2, 3]),
            "dry_penalty_last_n": window,
            "dry_sequence_breakers": _sequences(rng),
        },
        {
            "no_repeat_ngram_size": pick(rng, [0, 1, 2, 3]),
            "bad_words_ids": _sequences(rng),
            "min_tokens": pick(rng, [0, 2, 50]),
            "min_length": pick(rng, [0, 0, 7, 72, 1000]),
            "eos_token_ids": [0, 2],
            "begin_suppress_tokens": rng.integers(0, 8, rng.integers(3)).tolist(),
        },
        {"top_n_sigma": rng.uniform(0.2, 6)},
        {"top_h": pick(rng, [1 - rng.random(), 0.5, 1])},
        {"top_k": pick(rng, [1, 2, 40, 127, 128, 129, 1000, max(1, width - 1), width, 10**12])},
        {"tfs_z": share()},
        {"typical_p": share()},
        {"top_p": share()},
        {"min_p": rng.random() ** 8},
        {"top_a": rng.random() ** 4},
        {"epsilon_cutoff": 10 ** rng.uniform(-7, -1)},
        {"eta_cutoff": 10 ** rng.uniform(-7, -1)},
        {"xtc_probability": pick(rng, [0.5, 1]), "xtc_threshold": 10 ** rng.uniform(-4.5, -0.2)},
        {
            "xtc_probability": 1,
            "xtc_threshold": 10 ** rng.uniform(-4.5, -1),
            "xtc_exempt": rng.permutation(width + 2)[: pick(rng, [3, width // 2])].tolist(),
        },
        {"smoothing_factor": 10 ** rng.uniform(-3, 0.5), "smoothing_curve": pick(rng, [1, 1.5, 3])},
        {"temperature": pick(rng, [0, 1e-3, 0.5, 0.7, 0.9, 1.3, 2, 5])},
        {"dynatemp_range": rng.uniform(0, 0.45), "dynatemp_exponent": pick(rng, [0, 0.5, 1, 2])},
        {"min_keep": pick(rng, [0, 2, 5, 200])},
        pick(
            rng,
            [
                {"mirostat": pick(rng, [1, 2]), "mirostat_tau": rng.uniform(0, 10), "mirostat_eta": rng.random()},
                {"adaptive_target": rng.random(), "adaptive_decay": rng.uniform(0, 0.99)},
            ],
        ),
    ]


def random_settings(rng, width):
    groups = random_stage_settings(rng, width)
    settings = {}
    for index in rng.permutation(len(groups))[: pick(rng, [0, 1, 1, 2, 2, 3, 4, 6])]:
        settings |= groups[index]
    sequence = [*DEFAULT_SEQUENCE, pick(rng, DEFAULT_SEQUENCE)] + [tilt] * (rng.random() < 0.1)
    if rng.random() < 0.7:
        settings["sampler_sequence"] = [sequence[i] for i in rng.permutation(len(sequence))]
    return settings | {"seed": int(rng.integers(2**31))}


def random_rules(rng, width):
    """For a width of at least 8. The tags are among the ids that `random_history` repeats, and share none."""
    ids = rng.permutation(6).tolist()
    allowed = np.flatnonzero((rng.random(width) < pick(rng, [0.05, 0.9])) | (np.arange(width) < 8))
    groups = [
        {"allowed_ids": pick(rng, [allowed, range(rng.integers(8, width + 1))])},
        {"forced_tokens": rng.integers(0, 8, rng.integers(1, 5)).tolist()},
        {
            "reasoning_start": ids[: pick(rng, [1, 1, 2])],
            "reasoning_end": ids[2 : pick(rng, [3, 4])],
            "reasoning_message": pick(rng, [[], [6], [7, 6]]),
            "reasoning_budget": pick(rng, [0, 1, 3]),
        },
        {"min_length": int(rng.integers(20)), "eos_token_ids": [0, 2], "begin_suppress_tokens": ids[:2]},
    ]
    return {name: value for group in groups if rng.random() < 0.6 for name, value in group.items()}
