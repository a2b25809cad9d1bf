"""What keeps a grammar from an untrusted request from taking a process's time, memory or stack."""

MAX_LENGTH = 1_000_000  # characters of a source, as given
MAX_PARTS = 20_000  # literals, classes, names and operators of a grammar; subschemas and values of a schema; choices
MAX_LITERAL = 100_000  # characters of a text that a grammar leaves no choice in, or of a regular expression
MAX_DEPTH = 400  # rules that lead one into the next: llguidance follows them by recursion, in 2 MB of stack
_QUOTED = 160


def one_line(text: str, length: int = _QUOTED) -> str:
    """Text from a grammar or from the engine, fit for an error."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[:length]}..."


def too_large(what: str, limit: int, units: str) -> ValueError:
    return ValueError(f"{what} is too large: the limit is {limit:,} {units}.")
