"""Real llama.cpp, from llama-cpp-python, driven by SamplerChain's settings and without a model."""

import ctypes
import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bench import native
from bench.native import ffi
from bench.workloads import Chain, Unsupported, stages_on
from pysample.extras import require
from pysample.settings import SETTINGS

TAIL_FREE_HELP = "a folder made by `pip install --no-deps --target DIR llama-cpp-python==0.2.90`, for tail-free"
_MIROSTAT_NEIGHBOURS = 100


def load_tail_free(folder: str) -> Any:
    """llama.cpp has dropped tail-free sampling, so it comes from a release that still has it."""
    found = sorted(Path(folder).glob("llama_cpp/lib/*llama.*"))
    if found:
        # Deep binding keeps its calls away from the current release's symbols of the same names.
        older = ctypes.CDLL(str(found[0]), getattr(os, "RTLD_DEEPBIND", 0))
        if hasattr(older, "llama_sample_tail_free"):
            return older.llama_sample_tail_free
    raise ValueError(f"{folder} is not {TAIL_FREE_HELP}.")


def _pointer(ctypes_object: Any) -> Any:
    return ffi.cast("void *", ctypes.cast(ctypes_object, ctypes.c_void_p).value or 0)


class LlamaSampler:
    """Holds only the samplers that are on, so llama.cpp pays for nothing else."""

    def __init__(self, settings: Chain, width: int, seed: int = 0, tail_free: Any = None) -> None:
        self._api = api = require("llama_cpp", "llama-cpp")
        self._chain = api.llama_sampler_chain_init(api.llama_sampler_chain_params(no_perf=True))
        self._borrowed: list[Any] = []  # what llama.cpp points to but does not own
        weakref.finalize(self, api.llama_sampler_free, self._chain).atexit = False
        for sampler in self._samplers(settings, width, seed, tail_free):
            api.llama_sampler_chain_add(self._chain, sampler)

        functions = ffi.new("void *[2]", [_pointer(api.llama_sampler_apply), _pointer(api.llama_sampler_accept)])
        chain, room = _pointer(self._chain), ffi.new("int32_t[]", 3 * width)
        self._draw, self._arguments, self._width = native.library().llama_draw, (functions, chain, room), width

    def sample(self, row: Any) -> int:
        """Draw from a contiguous float32 row and record the token, in one foreign call."""
        token: int = self._draw(*self._arguments, ffi.from_buffer(row), self._width)
        return token

    def accept_prompt(self, ids: Iterable[int]) -> None:
        for token in ids:
            self._api.llama_sampler_accept(self._chain, int(token))

    def _samplers(self, settings: Chain, width: int, seed: int, tail_free: Any) -> Iterator[Any]:
        api, value = self._api, {name: setting.default for name, setting in SETTINGS.items()} | settings
        if -1 in (value["repeat_last_n"], value["dry_penalty_last_n"]):
            raise Unsupported("llama.cpp has no window over the whole history.")

        def pick(*names: str) -> list[Any]:
            return [value[name] for name in names]

        biases = (api.llama_logit_bias * len(value["logit_bias"]))(*value["logit_bias"].items())
        penalties = pick("repeat_last_n", "repeat_penalty", "frequency_penalty", "presence_penalty")
        dry = pick("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n")
        mirostat = [seed, *pick("mirostat_tau", "mirostat_eta")]
        constructors = {
            "logit_bias": ("logit_bias", width, len(biases), biases),
            "penalties": ("penalties", width, *penalties),
            "dry": ("dry", None, *dry, None, 0),
            "top_n_sigma": ("top_n_sigma", value["top_n_sigma"]),
            "top_k": ("top_k", value["top_k"]),
            "typical": ("typical", *pick("typical_p", "min_keep")),
            "top_p": ("top_p", *pick("top_p", "min_keep")),
            "min_p": ("min_p", *pick("min_p", "min_keep")),
            "xtc": ("xtc", *pick("xtc_probability", "xtc_threshold", "min_keep"), seed),
            "temperature": ("temp_ext", *pick("temperature", "dynatemp_range", "dynatemp_exponent")),
            "adaptive_p": ("adaptive_p", *pick("adaptive_target", "adaptive_decay"), seed),
            "mirostat": ("mirostat_v2", *mirostat)
            if value["mirostat"] == 2
            else ("mirostat", width, *mirostat, _MIROSTAT_NEIGHBOURS),
            "greedy": ("greedy",),
            "draw": ("dist", seed),
        }
        for stage in stages_on(settings):
            if stage == "tail_free" and tail_free:
                yield self._tail_free(tail_free, *pick("tfs_z", "min_keep"))
            elif stage in constructors:
                name, *arguments = constructors[stage]
                yield getattr(api, f"llama_sampler_init_{name}")(*arguments)
            else:
                raise Unsupported(f"This llama.cpp has no {stage}.")

    def _tail_free(self, cut: Any, z: float, min_keep: int) -> Any:
        # llama_sampler_i starts with name, accept and apply. Its other functions may be null.
        interface = ffi.new("void *[16]", [ffi.NULL, ffi.NULL, native.library().apply_tail_free])
        context = ffi.new("struct tail_free *", [_pointer(cut), z, min_keep])
        self._borrowed += [interface, context]
        init = ffi.cast("void *(*)(void *, void *)", _pointer(self._api.llama_cpp._lib.llama_sampler_init))
        return ctypes.cast(int(ffi.cast("uintptr_t", init(interface, context))), self._api.llama_sampler_p_ctypes)
