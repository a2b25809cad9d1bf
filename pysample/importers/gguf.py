"""The sampling settings stored in a GGUF model file, as a chain's options."""

import os
import struct
from collections.abc import Mapping
from typing import Any

from pysample.extras import require
from pysample.importers import llama_cpp
from pysample.importers.caller import Caller
from pysample.importers.keys import Keys
from pysample.importers.values import Options
from pysample.settings.stages import parse_sequence

_PREFIX = "general.sampling."
_SAME_NAMES = "top_k top_p min_p xtc_probability xtc_threshold mirostat mirostat_tau mirostat_eta"

# What a llama-server request calls each key.
_REQUEST_KEYS = {key: key for key in _SAME_NAMES.split()} | {
    "sequence": "samplers",
    "temp": "temperature",
    "penalty_last_n": "repeat_last_n",
    "penalty_repeat": "repeat_penalty",
}
_KEYS = Keys(f"llama.cpp, under {_PREFIX}*,", _REQUEST_KEYS | {"sequence": "sampler_sequence"}, {})


def chain_options(path: str | os.PathLike[str], caller: Caller) -> Options:
    fields = _fields(os.fspath(path))
    stored = {key.removeprefix(_PREFIX): field.contents() for key, field in fields.items() if key.startswith(_PREFIX)}
    stored = _KEYS.take(stored, caller)
    # llama.cpp reads a float through its text with six decimals, which also turns float32's 0.699999988 into 0.7.
    body: Options = {
        _REQUEST_KEYS[key]: round(value, 6) if isinstance(value, float) else value
        for key, value in stored.items()
        if key in _REQUEST_KEYS and value != ""
    }
    if "samplers" in body:
        body["samplers"] = parse_sequence(body["samplers"])  # Names, where text in a request is letters.
    return llama_cpp.chain_options(body, caller, _suppressed(fields))


def _fields(path: str) -> Mapping[str, Any]:
    gguf = require("gguf", "gguf")
    kinds = gguf.GGUFValueType

    class MetadataReader(gguf.GGUFReader):  # type: ignore[name-defined,misc]
        """The plain reader makes arrays for every token and merge, which takes seconds and half a gigabyte."""

        def _get_field_parts(self, start: int, kind: int) -> Any:
            if kind != kinds.ARRAY or self._get(start, "u4")[0] == kinds.ARRAY:
                return super()._get_field_parts(start, kind)
            item_kind, count = kinds(self._get(start, "u4")[0]), int(self._get(start + 4, "u8")[0])
            end = start + 12
            if item_kind != kinds.STRING:
                array = self._get(end, self.gguf_scalar_to_np[item_kind], count)
                return 12 + array.nbytes, [array], [0], [kinds.ARRAY, item_kind]
            length, data = struct.Struct(f"{'<' if self.endianess == gguf.GGUFEndian.LITTLE else '>'}Q"), self.data.data
            for _ in range(count):  # Texts are stepped over: only their number is of use.
                end += 8 + length.unpack_from(data, end)[0]
            return end - start, [], range(count), [kinds.ARRAY, item_kind]

        def _build_tensors(self, *_: object) -> None:
            """No weights are read, so a quantization newer than the gguf package does no harm."""

    try:
        return dict(MetadataReader(path).fields)
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise ValueError(f"{path} is not a GGUF file, or is cut short: {error}") from error


def _suppressed(fields: Mapping[str, Any]) -> list[int]:
    listed, vocabulary = fields.get("tokenizer.ggml.suppress_tokens"), fields.get("tokenizer.ggml.tokens")
    # llama.cpp drops the ids that are outside the vocabulary.
    tokens = listed.contents() if listed else []
    return [token for token in tokens if token >= 0 and (vocabulary is None or token < len(vocabulary.data))]
