"""The errors that a row can cause, worded once for both backends."""

from typing import TypeVar

AnyError = TypeVar("AnyError", bound=BaseException)


def bad_logit(index: int) -> ValueError:
    return ValueError(f"The logit at index {index} is NaN or +inf. Only finite numbers and -inf can be sampled.")


NOTHING_LEFT = "No token is left to draw: every one is masked, banned or -inf."


def nothing_left() -> ValueError:
    return ValueError(NOTHING_LEFT)


def outside_row(source: str, token: int, width: int) -> ValueError:
    return ValueError(f"{source} has id {token}, outside the row of {width} logits (ids 0 to {width - 1}).")


def in_row(error: AnyError, row: int) -> AnyError:
    """Marks an error with the row of the batch that caused it."""
    vars(error)["row"] = row
    if type(error) in (ValueError, TypeError) and len(error.args) == 1:
        error.args = (f"In row {row}: {error}",)
    else:
        error.add_note(f"In row {row} of the batch.")
    return error
