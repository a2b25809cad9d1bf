"""The core's statuses, as errors."""

from pysample import errors
from pysample.core import lib

_ID_SOURCES = {lib.PS_BAD_BIAS_ID: "logit_bias", lib.PS_BAD_ALLOW_ID: "allow", lib.PS_BAD_TOKEN_ID: "accept"}


def out_of_memory() -> MemoryError:
    return MemoryError(f"pysample ran out of memory, or the history passed {lib.PS_MAX_HISTORY} tokens.")


def error_for(status: int, token: int, width: int) -> Exception:
    if status == lib.PS_BAD_LOGIT:
        return errors.bad_logit(token)
    if status in _ID_SOURCES:
        return errors.outside_row(_ID_SOURCES[status], token, width)
    return errors.nothing_left() if status == lib.PS_NOTHING_LEFT else out_of_memory()
