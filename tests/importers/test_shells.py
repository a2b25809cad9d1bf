"""The words that the readers make of a text, against those that real shells make."""

import json
import random
import shutil
import subprocess
import sys

import pytest

from pysample.importers import shells

PLAIN = ["zq", "7", "é", "/", "=", " ", " ", "  ", "\t", "#", "'", "'", '"', '"', "\\", "''", '""', "%", "^"]


def readable(read, pieces, count):
    """Random arguments, with their words, that are one command with nothing to expand."""
    rng, found = random.Random(0), {}
    while len(found) < count:
        text = "show x " + "".join(rng.choices(pieces, k=rng.randint(1, 9))) + " y"
        try:
            commands = read(text)
        except ValueError:
            continue
        if len(commands) == 1 and shells.UNKNOWN not in "".join(commands[0]):
            found[text] = commands[0][1:]
    return found


def printed(program, script, folder):
    """The arguments of each call of `show`, which only prints them."""
    if sys.platform == "win32" or not shutil.which(program[0]):
        pytest.skip(f"needs {program[0]}")
    (folder / "script.ps1").write_text(script, "utf-8")
    output = subprocess.run([*program, "script.ps1"], cwd=folder, capture_output=True, check=True).stdout.decode()
    return [call.split("\1")[:-1] for call in output.split("\2")[:-1]]


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_sh_words_are_those_of_a_real_shell(shell, tmp_path):
    pieces = [*PLAIN, "\\\\", " \\\n", "'\n'", "\\n", "';'", "\\;"]
    pieces += ["\\$", "$'", "\\x41"] if shell == "bash" else ['"\\$zq"']
    cases = readable(shells.sh, pieces, 3000)
    script = "show() { printf '%s\\001' \"$@\"; printf '\\002'; }\n" + "\n".join(cases)
    assert dict(zip(cases, printed([shell], script, tmp_path), strict=True)) == cases


def test_powershell_words_are_those_of_the_real_one(tmp_path):
    pieces = [piece for piece in PLAIN if piece != "7"] + ["`", "`n", " `\n", "`$", "';'", " <# zq #> "]
    cases = readable(shells.powershell, pieces, 1500)
    script = "function show { [Console]::Write(($args -join [char]1) + [char]1 + [char]2) }\n" + "\n".join(cases)
    assert dict(zip(cases, printed(["pwsh", "-NoProfile", "-File"], script, tmp_path), strict=True)) == cases


def test_cmd_undoes_the_quoting_that_python_applies_on_windows():
    rng = random.Random(0)
    for _ in range(3000):
        words = ["show", *("".join(rng.choices("ab \\\\\"'#;", k=rng.randint(0, 6))) for _ in range(3))]
        assert shells.cmd(subprocess.list2cmdline(words)) == [words], json.dumps(words)


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ('a ^& b "c & ^d" & e', [["a", "&", "b", "c & ^d"], ["e"]]),
        ("@REM a\n  rem b\n:: c\n:label\nremove d", [["remove", "d"]]),
        ('a 1 >"my log" 2>&1 b <in', [["a", "1", "b"]]),
        ('a "say ""hi"""', [["a", 'say "hi"']]),
        ("a C:\\Program(x86)\\ ^\n  b", [["a", "C:\\Program(x86)\\", "b"]]),
    ],
)
def test_cmd_syntax(text, commands):
    assert shells.cmd(text) == commands
