"""A GGUF file without its tensors, which is all that llama.cpp needs to load a vocabulary."""

import mmap
import struct

_HEADER = struct.Struct("=4sIQQ")  # magic, version, the number of tensors, the number of keys
_TYPE, _LENGTH = struct.Struct("=I"), struct.Struct("=Q")
_STRING, _ARRAY = 8, 9
_NUMBER_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}


def _skip(data: mmap.mmap, at: int, kind: int, count: int = 1) -> int:
    """The offset after `count` values of one type."""
    if kind == _ARRAY:
        return _skip(data, at + 12, *_TYPE.unpack_from(data, at), *_LENGTH.unpack_from(data, at + 4))
    if kind != _STRING:
        return at + count * _NUMBER_SIZES[kind]
    length_at = _LENGTH.unpack_from
    for _ in range(count):
        at += 8 + length_at(data, at)[0]
    return at


def metadata_only(path: str) -> bytes:
    """Raises OSError or ValueError if `path` is not a GGUF file."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            magic, version, _, keys = _HEADER.unpack_from(data)
            start, entries = _HEADER.size, []
            for _ in range(keys):
                key_end = _skip(data, start, _STRING)
                end = _skip(data, key_end + 4, *_TYPE.unpack_from(data, key_end))
                if not data[start + 8 : key_end].startswith(b"split."):  # llama.cpp would look for the other files
                    entries.append(data[start:end])
                start = end
        except (KeyError, OverflowError, struct.error) as error:
            raise ValueError(f"{path} is not a GGUF file") from error
    return b"".join([_HEADER.pack(magic, version, 0, len(entries)), *entries])
