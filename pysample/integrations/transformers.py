"""Generating from a transformers model with a chain in place of the built-in sampling."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pysample import SamplerChain, sample_batch
from pysample.extras import require

torch = require("torch", "transformers")
_LogitsProcessor: Any = require("transformers", "transformers").LogitsProcessor

# What the chain does instead. Left on, these would act on top of it.
_SAMPLING_OPTIONS = (
    *("temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("repetition_penalty", "no_repeat_ngram_size"),
)

_BEAMS = "beam search ranks and reorders sequences, while a chain draws one token a row. Use pysample.beam_search"
_ASSISTED = "assisted decoding scores tokens that it may take back, while a chain records each of its draws"
_OWN_LOOP = "it brings its own decoding loop, which would not follow the chain"
_REFUSED_OPTIONS = {
    **dict.fromkeys(("num_beams", "constraints", "force_words_ids"), _BEAMS),
    **dict.fromkeys(("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp"), _ASSISTED),
    **dict.fromkeys(("penalty_alpha", "dola_layers", "custom_generate", "cache_implementation"), _OWN_LOOP),
    "watermarking_config": "it acts after the chain has drawn. Pass the watermark's processor in logits_processor",
}


class ChainLogitsProcessor(_LogitsProcessor):  # type: ignore[misc]
    """Draws each row's token with a chain, and returns scores that leave only that token. Put it last.

    `chain` is one chain for all rows, or a sequence with one for each. Rows sample with fresh copies, which are in
    `chains` from the first step on. `seconds` is the time spent here, and `tokens` the number of tokens drawn.
    """

    def __init__(
        self, chain: SamplerChain | Sequence[SamplerChain], *, attention_mask: Any = None, eos_token_id: Any = None
    ) -> None:
        if not all(isinstance(each, SamplerChain) for each in (chain if isinstance(chain, Sequence) else [chain])):
            raise TypeError(f"Expected a SamplerChain or a list with one for each row, not {type(chain).__name__}.")
        self._template = chain
        self.reset(attention_mask=attention_mask, eos_token_id=eos_token_id)

    def reset(self, *, attention_mask: Any = None, eos_token_id: Any = None, keep_scores: bool = False) -> None:
        """Get ready for new prompts.

        `attention_mask` keeps their padding out of the history, and a row stops drawing at any of `eos_token_id`.
        `keep_scores` collects in `scores` each step's logits as the chains filtered them.
        """
        self.chains: list[SamplerChain] = []
        self.scores: list[Any] = []
        self.seconds = 0.0
        self.tokens = 0
        self._mask = attention_mask
        self._end_tokens = _id_set(eos_token_id)
        self._keep_scores = keep_scores
        self._seen: Any = None  # the previous step's input_ids
        self._drawn: dict[int, int] = {}  # the previous step's token, for each row that was running

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        logits = scores.cpu()  # before the clock starts, because on a GPU this waits for the model
        started = time.perf_counter()
        rows = self._start(input_ids) if self._seen is None else self._running_rows(input_ids)
        if self._keep_scores:
            filtered = scores.clone()
            for row in rows:
                filtered[row] = torch.from_numpy(self.chains[row].filter(logits[row]))
            self.scores.append(filtered)

        tokens = np.zeros((len(logits), 1), np.int64)  # transformers puts padding in place of a finished row's token
        if rows:
            chains = [self.chains[row] for row in rows]
            tokens[rows, 0] = sample_batch(chains, logits if len(rows) == len(logits) else logits[rows])
        self._seen, self._drawn = input_ids, {row: tokens.item(row) for row in rows}
        self.tokens += len(rows)
        only_drawn = torch.full_like(scores, -math.inf).scatter_(1, torch.from_numpy(tokens).to(scores.device), 0.0)
        self.seconds += time.perf_counter() - started
        return only_drawn

    def _start(self, input_ids: Any) -> list[int]:
        prompts = input_ids.cpu().numpy()
        is_text = np.ones(prompts.shape, bool)
        if self._mask is not None:
            mask = torch.as_tensor(self._mask).cpu().numpy()
            # They end together, but a decoder's start token has no mask, and embedded inputs have no ids.
            if width := min(mask.shape[1], prompts.shape[1]):
                is_text[:, -width:] = mask[:, -width:].repeat(len(prompts) // len(mask), axis=0)
        self.chains = _row_chains(self._template, len(prompts))
        for chain, prompt, kept in zip(self.chains, prompts, is_text, strict=True):
            chain.accept_prompt(prompt[kept])
        return list(range(len(prompts)))

    def _running_rows(self, input_ids: Any) -> list[int]:
        if not torch.equal(input_ids[:, :-1], self._seen):
            raise ValueError(
                "These sequences do not continue the previous step's. Call reset() before new prompts. Beam search "
                "and assisted decoding reorder or take back tokens, so they cannot sample with a chain."
            )
        self._drop_unused_draws(input_ids)
        return [row for row, token in self._drawn.items() if token not in self._end_tokens]

    def _drop_unused_draws(self, sequences: Any) -> None:
        """That a stop string or other criterion has ended a row shows a step late, as padding in place of its draw."""
        for row, token in enumerate(sequences[:, -1].tolist()):
            if self._drawn.get(row, token) != token:
                del self._drawn[row]
                self.chains[row].rewind(1)
                self.tokens -= 1


def generate(
    model: Any, chain: SamplerChain | Sequence[SamplerChain] | ChainLogitsProcessor, inputs: Any = None, **kwargs: Any
) -> Any:
    """`model.generate(inputs, **kwargs)`, with every token drawn by `chain`.

    `chain` is left unchanged: a seeded one gives the same text on each call, an unseeded one new text. To see the rows'
    chains or the time spent sampling, pass a `ChainLogitsProcessor`. `inputs` may be a tokenizer's whole output.
    """
    processor = chain if isinstance(chain, ChainLogitsProcessor) else ChainLogitsProcessor(chain)
    kwargs = {**(inputs if isinstance(inputs, Mapping) else {"inputs": inputs}), **kwargs}
    kwargs = _without_builtin_sampling(model, kwargs)
    options = vars(model.generation_config) | kwargs
    _refuse_other_decoding(options)

    processor.reset(
        attention_mask=_prompt_mask(model, options),
        eos_token_id=options["eos_token_id"],
        keep_scores=bool(options["return_dict_in_generate"] and options["output_scores"]),
    )
    kwargs["logits_processor"] = [*(kwargs.get("logits_processor") or ()), processor]
    if (options["num_return_sequences"] or 1) > 1:
        kwargs = _repeat_prompts(kwargs, options["num_return_sequences"])
    output = model.generate(**kwargs)

    if processor.scores:
        output.scores = tuple(processor.scores[: len(output.scores)])
    processor._drop_unused_draws(getattr(output, "sequences", output))
    return output


def _row_chains(template: SamplerChain | Sequence[SamplerChain], rows: int) -> list[SamplerChain]:
    if isinstance(template, SamplerChain):
        (first,) = _row_chains([template], 1)
        # Counting rows above the seed's low 32 bits keeps row 1 of seed 0 apart from row 0 of seed 1.
        return [first, *(first.copy(seed=first.seed + (row << 32)) for row in range(1, rows))]
    if len(template) != rows:
        raise ValueError(f"Got {len(template)} chains for {rows} rows (prompts times num_return_sequences).")
    chains = [chain.copy() for chain in template]
    for chain in chains:
        chain.reset()
    return chains


def _without_builtin_sampling(model: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Ask for greedy decoding, which takes the one token that the processor leaves and never calls multinomial."""
    for name in _SAMPLING_OPTIONS:
        if kwargs.get(name) is not None:
            raise TypeError(f"{name}={kwargs[name]!r} would act on top of the chain. Set it on the chain instead.")
    if kwargs.get("do_sample") is False:
        raise TypeError("do_sample=False would be overruled by the chain. For greedy decoding give it temperature=0.")

    known = vars(model.generation_config)
    # A config goes in as keywords, since transformers deprecates passing both.
    config = vars(kwargs["generation_config"]) if kwargs.get("generation_config") else {}
    given = {name: value for name, value in config.items() if value is not None and name in known and name[0] != "_"}
    given |= {"sequence_bias": None, **kwargs}  # a config's bias is in the chain if the chain was imported from it
    switched_off = {name: None for name in _SAMPLING_OPTIONS if name in known}
    return given | switched_off | {"do_sample": False, "generation_config": None}


def _refuse_other_decoding(options: dict[str, Any]) -> None:
    in_use = options | {
        "num_beams": (options["num_beams"] or 1) > 1,
        "cache_implementation": options["cache_implementation"] == "paged",
    }
    for name, reason in _REFUSED_OPTIONS.items():
        if in_use.get(name):
            raise ValueError(f"{name}, from the call or the generation config, cannot be used with a chain: {reason}.")


def _prompt_mask(model: Any, options: dict[str, Any]) -> Any:
    if model.config.is_encoder_decoder:
        return options.get("decoder_attention_mask")
    if options.get("attention_mask") is not None:
        return options["attention_mask"]
    # As transformers does when it has no mask: the pad token is padding, unless it is also an end token.
    ids, pad = options.get("input_ids", options.get("inputs")), options["pad_token_id"]
    return None if ids is None or pad is None or int(pad) in _id_set(options["eos_token_id"]) else ids != pad


def _repeat_prompts(kwargs: dict[str, Any], times: int) -> dict[str, Any]:
    """Greedy decoding refuses num_return_sequences, so each prompt goes in several times."""
    batched = {name: value for name, value in kwargs.items() if torch.is_tensor(value) and value.ndim > 1}
    if len({len(value) for value in batched.values()}) != 1:
        sizes = {name: len(value) for name, value in batched.items()}
        raise ValueError(f"num_return_sequences needs inputs with one row for each prompt, but their rows are {sizes}.")
    repeated = {name: value.repeat_interleave(times, dim=0) for name, value in batched.items()}
    if allowed := kwargs.get("prefix_allowed_tokens_fn"):
        repeated["prefix_allowed_tokens_fn"] = lambda row, ids: allowed(row // times, ids)
    return kwargs | repeated | {"num_return_sequences": 1}


def _id_set(ids: Any) -> set[int]:
    return set() if ids is None else set(torch.as_tensor(ids).reshape(-1).tolist())
