import io
import json
from pathlib import Path

import numpy as np
import pytest

ROW = [-1.0, 2.0, -np.inf, 0.5]
EXPECTED = pytest.approx({1: 0.785597, 3: 0.175290, 0: 0.039113}, rel=1e-4)


@pytest.mark.parametrize(
    "typed",
    [
        "-1 2 -inf 0.5",
        "-1,2,-inf,.5",
        "-1, 2, -Inf, 0.5,",
        "-1e0 +2 --temp 1 -Infinity 5e-1",
        "[-1, 2, -inf, 0.5]",
        "'[[-1.   2.  -inf\n 0.5]]'",
        "'(-1; 2; -inf; 0.5)'",
        "'\N{MINUS SIGN}1 2 \N{MINUS SIGN}inf 0.5'",
        """'{"a": -1, "b": 2, "c": -Infinity, "d": 0.5}'""",
    ],
)
def test_numbers_as_people_type_them(cli, typed):
    assert cli.final(typed) == EXPECTED


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize("shape", [(4,), (1, 1, 4), (4, 1)])
def test_npy(cli, dtype, shape):
    np.save("1.npy", np.array(ROW, dtype).reshape(shape))
    assert cli.final("1.npy") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [ROW, [ROW], [-1, 2, "-inf", 0.5], dict(zip("aé猫d", ROW, strict=True))])
def test_json_file(cli, encoding, content):
    Path("row.json").write_text(json.dumps(content, ensure_ascii=False), encoding)
    assert cli.final("row.json") == EXPECTED


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(ROW).encode())))
    assert cli.final("-") == EXPECTED


def test_tokens_with_the_same_text_both_count(cli):
    assert cli.final("""'{"a": 0, "a": 0}'""") == pytest.approx({0: 0.5, 1: 0.5})


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("1,5 2,5", "decimal marks"),
        ("'1,5; 2'", "decimal marks"),
        ("''", "empty"),
        ("1,,2", "missing"),
        ("1 two 3", "'two' is not a number"),
        ("[[1,2],[3,4]]", "not a number"),
        ("1 nan", "NaN"),
        ("absent.npy", "absent.npy: No such file"),
        ("a.json b.json", "one file"),
        ("""'{"a": true}'""", "entry 'a'"),
        ("""'{"a": null}'""", "entry 'a'"),
        ("'{a: 1}'", "not valid JSON"),
    ],
)
def test_bad_logits(cli, typed, cause):
    assert cause.lower() in cli.mistake(f"explain {typed}").lower()


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.array([1.0, None]), "not a .npy array of numbers"), (np.zeros((2, 3)), "(2, 3)"), (np.array([1j]), "complex")],
)
def test_bad_npy(cli, array, cause):
    np.save("row.npy", array)
    assert cause in cli.mistake("sample row.npy")
