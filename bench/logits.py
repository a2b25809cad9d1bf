"""The rows that are timed: real models' logits, and rows made from them."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.float32]

ROWS = 16
NARROWEST = 1000
_LEADERS = 100
_MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "openai-community/gpt2": "AutoModelForCausalLM",
    # Small models with vocabularies as large as those of today's large ones.
    "google-bert/bert-base-multilingual-cased": "AutoModelForMaskedLM",
    "FacebookAI/xlm-roberta-base": "AutoModelForMaskedLM",
}
_TEXT = (
    "The ferry left the harbour at seven, an hour late, because the fog had not lifted. Most of the passengers went "
    "below for coffee, but a girl in a yellow coat stayed on deck and counted the buoys. Her grandfather had kept the "
    "lighthouse for thirty years, and he had taught her what each of them meant. Green marks one side of the channel "
    "and red the other, so that a pilot who can see only the next pair still knows where the deep water lies. "
    '"Do you think we will get there before dark?" she asked the mate. He looked at his watch, then at the sky, and '
    "said that it depended on the tide. Tides are caused mainly by the pull of the moon, and in narrow straits the "
    "current can run faster than a small boat can sail. By noon the sun was out, and the island was in sight."
)


def _record(name: str) -> Rows:
    """Next-token logits at evenly spaced places in the text."""
    import torch
    import transformers

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    model = getattr(transformers, _MODELS[name]).from_pretrained(name, dtype=torch.float32)
    ids, rows = tokenizer(_TEXT).input_ids, []
    # A masked model sees blanks for the rest of the text. With a single blank it would predict a full stop.
    blanks = [tokenizer.mask_token_id] * 4 + ids[-1:] if "Masked" in _MODELS[name] else []
    for length in np.linspace(8, len(ids) - 2, ROWS, dtype=int):
        with torch.inference_mode():
            logits = model(torch.tensor([ids[:length] + blanks])).logits[0]
        rows.append(logits[length if blanks else -1].numpy().copy())
    return np.stack(rows)


def _read(path: Path) -> Rows:
    try:
        array = np.load(path).astype(np.float32)
    except (ValueError, EOFError):
        raise ValueError(f"{path} is not a NumPy array of numbers.") from None
    if not array.size or not array.ndim or array.shape[-1] < NARROWEST:
        raise ValueError(f"{path} has shape {array.shape}, but needs rows of at least {NARROWEST} logits.")
    rows = array.reshape(-1, array.shape[-1])
    if not np.isfinite(rows.max(axis=1)).all():
        raise ValueError(f"{path} has a row with NaN, +inf or nothing but -inf.")
    return np.ascontiguousarray(rows[:: max(1, len(rows) // ROWS)][:ROWS])


def from_folder(folder: Path) -> dict[str, Rows]:
    """Up to `ROWS` rows of each .npy file, narrowest first."""
    models = {path.stem: _read(path) for path in sorted(folder.glob("*.npy"))}
    if not models:
        raise ValueError(f"There are no .npy files in {folder}.")
    return dict(sorted(models.items(), key=lambda model: model[1].shape[1]))


def recorded() -> dict[str, Rows]:
    """The models' logits, recorded on first use. Without torch and transformers, rows that say they are synthetic."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pysample", "bench-logits")
    for name in _MODELS:
        path = folder / f"{name.split('/')[1]}.npy"
        if path.exists():
            continue
        if not (find_spec("torch") and find_spec("transformers")):
            print('Timing synthetic logits. For real ones: pip install ".[transformers]"', file=sys.stderr)
            return {f"synthetic {width // 1000}k": _synthetic(width) for width in (50_000, 120_000, 250_000)}
        print(f"Recording the logits of {name} in {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            np.save(file, _record(name))
        path.with_suffix(".part").replace(path)
    return from_folder(folder)


def _synthetic(width: int) -> Rows:
    """Zipf's law in random places, from unsure rows to sure ones."""
    return np.random.default_rng(0).exponential(np.linspace(1.1, 2, ROWS)[:, None], (ROWS, width)).astype(np.float32)


def resized(rows: Rows, width: int) -> Rows:
    """Each row's leaders and a random sample of the rest, in id order, so that it stays about as sure as it was."""
    rng, result = np.random.default_rng(0), []
    for row in rows:
        rest, leaders = np.split(np.argpartition(row, -_LEADERS), [-_LEADERS])
        result.append(row[np.sort(np.r_[leaders, np.resize(rng.permutation(rest), width - _LEADERS)])])
    return np.stack(result)


def awkward(rows: Rows) -> dict[str, Rows]:
    """Rows that defeat shortcuts: nothing stands out, everything ties, or each logit beats all before it."""
    rng, rising = np.random.default_rng(0), np.sort(rows)
    shapes = {
        "flat": rng.random(rows.shape),
        "all equal": np.ones_like(rows),
        "rising": rising,
        "falling": rising[:, ::-1],
        "rising then falling": np.hstack([rising[:, ::2], rising[:, 1::2][:, ::-1]]),
        "heavily tied": np.floor(rows * 2) / 2,
        "99% masked": np.where(rng.random(rows.shape) < 0.99, -np.inf, rows),
    }
    return {name: np.ascontiguousarray(shape, np.float32) for name, shape in shapes.items()}


def history(length: int, width: int) -> NDArray[np.int64]:
    """Token ids that follow Zipf's law, as a text's do."""
    return (width ** np.random.default_rng(0).random(length)).astype(np.int64) - 1
