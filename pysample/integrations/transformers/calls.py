"""Calling `model.generate` with a chain, and with transformers' own sampling switched off."""

import inspect
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.rows import Chains, check_chains, fresh_chain
from pysample.integrations.transformers.loop import own_loop_error
from pysample.integrations.transformers.options import PENALTIES, WARPERS, is_whisper, refuse_other_decoding
from pysample.integrations.transformers.processor import ChainLogitsProcessor

torch = require("torch", "transformers")
transformers = require("transformers", "transformers")

# Where the model's config leaves these unset, a pipeline passes values of its own as if the caller had. Setting them
# to what they mean when unset changes nothing else.
_PIPELINE_DEFAULTS = {"do_sample": False, "temperature": 1.0, "num_beams": 1}

# A chain that was imported from a config has these, and unlike transformers lets a text end when nothing else is left.
_LENGTHS = {"min_new_tokens": "min_tokens", "min_length": "min_length"}


def generate(model: Any, chain: Chains | ChainLogitsProcessor, inputs: Any = None, **kwargs: Any) -> Any:
    """`model.generate(inputs, **kwargs)`, with every token drawn by `chain`.

    `chain` is left unchanged: a seeded one gives the same text on each call, an unseeded one new text. To see the rows'
    chains or the time spent sampling, pass a `ChainLogitsProcessor`. `inputs` may be a tokenizer's whole output.
    """
    kwargs = {**(inputs if isinstance(inputs, Mapping) else {"inputs": inputs}), **kwargs}
    return _generate(model, model.generate, chain, kwargs)


def set_chain(model: Any, chain: Chains | None) -> None:
    """Make `model.generate` draw every token with `chain`, as `generate` does, whoever calls it. None undoes that."""
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper hands generate on to this
    if not hasattr(model, "generate") or getattr(model, "generation_config", None) is None:
        raise TypeError(f"model must be a transformers model that can generate, not {type(model).__name__}.")
    if chain is not None:
        check_chains(chain)
    if isinstance(earlier := vars(model).get("generate"), _GenerateWithChain):
        earlier.remove()
    if chain is not None:
        unset = [name for name in _PIPELINE_DEFAULTS if getattr(model.generation_config, name) is None]
        vars(model.generation_config).update({name: _PIPELINE_DEFAULTS[name] for name in unset})
        model.generate = _GenerateWithChain(model, chain, vars(model).get("generate"), unset)
        model.init_continuous_batching = _refuse_continuous_batching


def _refuse_continuous_batching(*args: Any, **kwargs: Any) -> NoReturn:
    raise ValueError(
        "generate_batch and continuous batching would not follow the chain. "
        "Pass a padded batch to generate, or call set_chain(model, None) first."
    )


class _GenerateWithChain:
    """Stands in for one model's `generate`. `replaced` is an earlier stand-in, and `filled` the options set for it."""

    def __init__(self, model: Any, chain: Chains, replaced: Callable[..., Any] | None, filled: list[str]) -> None:
        self._model: Any = weakref.ref(model)  # a cycle would keep gigabytes of weights until a garbage collection
        self._chain, self._replaced, self._filled = chain, replaced, filled

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (model := self._model()) is None:
            raise ReferenceError("The model is gone. Under set_chain its generate does not keep it alive.")
        own = self._replaced or type(model).generate.__get__(model)
        if sys._getframe(1).f_code.co_name == "heal_tokens":  # it mends the prompt, with a bias of its own
            return own(*args, **kwargs)
        if len(args) > 1:
            kwargs |= dict(list(inspect.signature(own).bind_partial(*args).arguments.items())[1:])
        if any(isinstance(each, ChainLogitsProcessor) for each in kwargs.get("logits_processor") or ()):
            return own(*args[:1], **kwargs)  # this call brings its own chain
        return _generate(model, own, self._chain, {"inputs": args[0], **kwargs} if args else kwargs)

    def remove(self) -> None:
        model = self._model()
        del model.generate, model.init_continuous_batching
        if self._replaced:
            model.generate = self._replaced
        config = vars(model.generation_config)
        config.update({name: None for name in self._filled if config[name] == _PIPELINE_DEFAULTS[name]})

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a copy of the model generates with its own weights."""
        return type(self), (self._model(), self._chain, self._replaced, self._filled)


def _generate(
    model: Any, call: Callable[..., Any], chain: Chains | ChainLogitsProcessor, kwargs: dict[str, Any]
) -> Any:
    processor = chain if isinstance(chain, ChainLogitsProcessor) else ChainLogitsProcessor(chain)
    template = processor.template
    whisper_temperature = kwargs.pop("temperature", None) if is_whisper(model) else None
    kwargs = _without_builtin_sampling(model, template, kwargs)
    options = vars(model.generation_config) | kwargs
    refuse_other_decoding(options)
    if (options["num_return_sequences"] or 1) > 1:
        kwargs = _repeat_prompts(kwargs, options["num_return_sequences"])
    if is_whisper(model):
        # Its thresholds need a number. The processor sees each temperature but 0, which Whisper calls not sampling.
        kwargs["temperature"] = 0.0 if whisper_temperature is None else whisper_temperature
        if whisper_temperature is not None:
            processor.template = _greedy(template)

    kwargs["logits_processor"] = transformers.LogitsProcessorList([*(kwargs.get("logits_processor") or ()), processor])
    inputs = kwargs.pop("inputs", None)  # by position, because Whisper and others have another name for it
    try:
        processor.reset()
        output = call(**kwargs) if inputs is None else call(inputs, **kwargs)
    finally:
        processor.template = template
    if not processor.tokens:
        raise own_loop_error(model)
    return output


def _each(chains: Chains) -> list[SamplerChain]:
    return [chains] if isinstance(chains, SamplerChain) else list(chains)


def _greedy(chains: Chains) -> Chains:
    copies = [fresh_chain(chain) for chain in _each(chains)]
    for copy in copies:
        copy.update(temperature=0)
    return copies[0] if isinstance(chains, SamplerChain) else copies


def _without_builtin_sampling(model: Any, chains: Chains, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Ask for greedy decoding, which takes the one token that the processor leaves and never calls multinomial."""
    for name in (*WARPERS, *PENALTIES):
        if kwargs.get(name) is not None:
            raise TypeError(f"{name}={kwargs[name]!r} would act on top of the chain. Set it on the chain instead.")
    if kwargs.get("do_sample") is False and any(chain.settings.get("temperature") != 0 for chain in _each(chains)):
        raise TypeError("do_sample=False would be overruled by the chain. For greedy decoding give it temperature=0.")

    own = vars(model.generation_config)
    config = kwargs.get("generation_config")
    passed = {name: value for name, value in vars(config or model.generation_config).items() if value is not None}
    # A config goes in as keywords, since transformers deprecates passing both. Only entries it does not know need it.
    given = {name: value for name, value in passed.items() if name in own and name[0] != "_"} if config else {}
    config = config if any(name not in own and name[0] != "_" for name in passed) else None

    given["sequence_bias"] = None  # a config's bias is in the chain if the chain was imported from it
    for name, setting in _LENGTHS.items():
        if (length := passed.get(name)) and all(chain.settings.get(setting) == length for chain in _each(chains)):
            given[name] = None
    switched_off = {name: None for name in WARPERS if name in own} | PENALTIES
    return given | kwargs | switched_off | {"do_sample": False, "generation_config": config}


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
