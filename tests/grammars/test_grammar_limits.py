"""Grammars that would take a process's stack, memory or time. How long a refusal takes is for bench/grammars.py."""

import threading

import pytest
from hostile_grammars import HOSTILE, chain_of_rules
from matching import allowed, matches
from test_bench import bench
from tiny_gguf import write_tiny_gguf


@pytest.fixture
def in_a_small_stack():
    """Runs a function on a thread with the stack that the limits are set for."""

    def run(function):
        results = []
        before = threading.stack_size(2 << 20)
        try:
            thread = threading.Thread(target=lambda: results.append(function()))
            thread.start()
        finally:
            threading.stack_size(before)
        thread.join()
        return results[0]

    return run


@pytest.mark.parametrize("name", HOSTILE)
def test_too_much_is_refused_in_a_line(matcher, capfd, in_a_small_stack, name):
    def refusal():
        with pytest.raises(ValueError, match=r"too (large|deeply|ambiguous)") as caught:
            matcher(**HOSTILE[name]())
        return str(caught.value)

    message = in_a_small_stack(refusal)
    assert len(message) < 250 and "\n" not in message
    assert capfd.readouterr() == ("", "")


def test_the_deepest_grammars_that_load_fit_the_stack(matcher, in_a_small_stack):
    objects = {str(n): {"properties": {"a": {"$ref": f"#/$defs/{(n + 1) % 65}"}}} for n in range(65)}
    optional = {"properties": dict.fromkeys(map(str, range(1000)), True)}
    for setting, text in [
        ({"grammar": chain_of_rules(395)}, "(" * 395 + "x"),
        ({"json_schema": {"$ref": "#/$defs/0", "$defs": objects}}, '{"a": {}}'),
        ({"json_schema": optional}, '{"999": 1}'),
    ]:
        assert in_a_small_stack(lambda: matches(matcher(**setting), text))  # noqa: B023


def test_a_limit_met_on_the_way_raises_and_changes_nothing(matcher):
    made = matcher(regex="[xy]|z((a{1000}){1000}){1000}")
    twin = made.copy()
    made.consume(b"z")
    for _ in range(2):
        with pytest.raises(ValueError, match="too complex"):
            made.mask()
    made.rollback(0)
    assert allowed(made) == allowed(twin) == [*b"xyz"]


def test_a_long_text_with_no_mask_between_is_not_too_much(matcher):
    """Each character makes a new state of the lexer, whose allowance only a mask renews."""
    made = matcher(json_schema={"type": "string", "maxLength": 30_000})
    made.consume_bytes(b'"' + b"a" * 15_000)
    for _ in range(15_000):
        made.consume([98])
    assert allowed(made) == [ord('"')]


def test_too_many_readings_raise(matcher):
    made = matcher(grammar='root ::= (!<s> | "a" | "a" "b")* <s>')
    made.consume(b"aaa")
    with pytest.raises(ValueError, match="each be text"):
        made.consume(b"a" * 20)
    assert made.mark() == 3 and 97 in allowed(made)


def test_the_benchmark_runs(tmp_path):
    for package in ("gguf", "llama_cpp", "llguidance"):
        pytest.importorskip(package)
    printed = bench(write_tiny_gguf(tmp_path / "tiny.gguf"), "--rounds", "1", module="bench.grammars")
    assert "| GBNF |" in printed and "refusals" in printed
