"""What the plug-in needs to know about the model that vLLM serves."""

import logging
from contextlib import suppress
from typing import Any

from pysample.text.vocabulary import Vocabulary, vocabulary_of

logger = logging.getLogger("vllm.pysample")  # under vLLM's, so that it shares the server's log

# A plug-in can end a request only through its tokens, so a failed one ends in this stop string. Unicode reserves the
# character for such use, and vLLM holds no streamed text back for a stop string of one character.
FAILED = "\uffff"


def _readable(tokenizer: Any) -> Vocabulary | None:
    """vLLM has tokenizer classes of its own, and takes more from plug-ins. Settings that need no text work with any."""
    try:
        vocabulary = vocabulary_of(getattr(tokenizer, "transformers_tokenizer", tokenizer))  # as Mistral's has
        vocabulary.text_bytes(0)  # builds its tables now, and not between two steps
    except Exception as error:
        logger.warning("pysample cannot read this tokenizer, and will refuse settings that need text: %s", error)
        return None
    return vocabulary


class ServedModel:
    def __init__(self, width: int, tokenizer: Any) -> None:
        self.width = width
        self.vocabulary = None if tokenizer is None else _readable(tokenizer)
        self.failure_tokens: list[int] = []
        if self.vocabulary is not None:
            with suppress(ValueError):  # not every vocabulary can spell it
                self.failure_tokens = self.vocabulary.encode_bytes(FAILED.encode())
