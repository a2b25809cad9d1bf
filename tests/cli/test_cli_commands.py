import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pysample import SamplerChain
from pysample.cli.arguments import parse_arguments
from pysample.cli.flags import build_chain
from pysample.settings import SETTINGS

TENTHS = " ".join(map(str, np.log([0.1, 0.2, 0.3, 0.4])))


def chain_of(*words):
    return build_chain(parse_arguments(["explain", *words]), tokenizer=None)


def test_the_example_is_explained_stage_by_stage(cli):
    _, credit, _, header, *rows = cli("explain --top-k 40 --top-p 0.95 --min-p 0.05 --temp 0.8").splitlines()
    assert "SmolLM2-135M-Instruct" in credit
    assert header.split()[:2] == ["stage", "tokens"]
    assert [row.split()[0] for row in rows] == ["input", "top_k", "top_p", "min_p", "temperature"]
    assert [row.split()[1] for row in rows[:2]] == ["1,000", "40"]
    assert all("' cat'" in row for row in rows)


def test_sample_draws_what_the_library_draws(cli):
    chain = SamplerChain(temperature=2, seed=2**64 + 1)
    expected = [chain.sample([1, 2, 3]) for _ in range(20)]
    assert cli(f"sample 1 2 3 --temp 2 -s {2**64 + 1} -n 20").split() == list(map(str, expected))


def test_sample_reports_a_seed_that_repeats_it(cli):
    first = cli.json("sample -n 10")
    assert cli.json(f"sample -n 10 --seed {first['seed']}") == first
    assert cli.json("sample --temp 0")["draws"] == [{"id": 0, "text": " cat", "prob": 1.0}]


def test_each_draw_has_its_own_coin_and_no_memory_of_the_last(cli):
    draws = cli.json("sample 0 0 --xtc-probability 0.5 --presence-penalty 9 --seed 1 -n 20")["draws"]
    assert {round(draw["prob"], 4) for draw in draws} == {0.5, 1}


def test_llama_cpp_spellings():
    flags = "--tfs 0.9 --typical=0.8 --top_k 7 --temp .5 --presence-penalty -1e-1 -l 3+1.5 -l 4-inf --samplers efykt"
    expected = SamplerChain(
        "efykt",
        tfs_z=0.9,
        typical_p=0.8,
        top_k=7,
        temperature=0.5,
        presence_penalty=-0.1,
        logit_bias={3: 1.5, 4: -np.inf},
    )
    assert chain_of(*flags.split()).settings == expected.settings


def test_every_setting_has_a_flag(cli, capsys):
    with pytest.raises(SystemExit):
        cli("explain --help")
    words = capsys.readouterr().out.replace(",", " ").split()
    assert {"--" + name.replace("_", "-") for name in SETTINGS} <= set(words)


def test_order_history_and_id_lists(cli):
    assert len(cli.final(f"{TENTHS} --top-p 0.6 --temp 0.1")) == 2
    assert len(cli.final(f"{TENTHS} --top-p 0.6 --temp 0.1 --samplers 'temp;top_p'")) == 1
    penalised = cli.final("2 2 2 --repeat-penalty 2 --history 0,1 --penalty-exempt 1")
    assert penalised[1] == pytest.approx(penalised[2]) == pytest.approx(penalised[0] * np.e)
    assert set(cli.final("0 0 0 0 --history 3 --bad-words-ids [[3,1],[2]]")) == {0, 3}


@pytest.mark.parametrize(
    ("flag", "source", "importer"),
    [
        ("--from-llama-cpp", "--temp 0.3 --top-k 5", SamplerChain.from_llama_cpp),
        ("--from-llama-cpp", '{"top_k": 5}', SamplerChain.from_llama_cpp),
        ("--from-transformers", '{"do_sample": true, "temperature": 0.3}', SamplerChain.from_transformers),
        ("--from-openai", '{"temperature": 0.3, "top_p": 0.9}', SamplerChain.from_openai),
    ],
)
def test_imported_settings_and_flags_on_top(tmp_path, flag, source, importer):
    expected = importer(source, top_p=0.5).settings
    assert chain_of(flag, source, "--top-p", "0.5").settings == expected
    if source.startswith("{"):
        (tmp_path / "saved.json").write_text(source, "utf-16")
        assert chain_of(flag, str(tmp_path / "saved.json"), "--top-p", "0.5").settings == expected


def test_llama_cpp_defaults():
    assert chain_of("--from-llama-cpp", "defaults").settings == SamplerChain.from_llama_cpp().settings


def test_gguf(cli):
    writer = pytest.importorskip("gguf").GGUFWriter("model.gguf", "llama")
    writer.add_int32("general.sampling.top_k", 2)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert set(cli.final(f"{TENTHS} --from-gguf model.gguf")) == {2, 3}


def test_sweep_in_each_format(cli):
    line = f"sweep top-k 1 2 4 --logits {TENTHS}"
    points = cli.json(line)["points"]
    assert [(point["value"], point["tokens_left"]) for point in points] == [(1, 1), (2, 2), (4, 4)]
    assert [point["mass_kept"] for point in points] == pytest.approx([0.4, 0.7, 1], rel=1e-5)
    assert cli(f"{line} --top 0").splitlines()[2].split() == ["2", "2", "0.99", "bits", "70.0%"]
    assert cli(f"{line} --top 0 --markdown").splitlines()[3] == "| 2 | 2 | 0.99 bits | 70.0% |"
    assert cli.json("sweep temp 0.5,1")["setting"] == "temperature"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("explian", "'explain'"),
        ("--top-k 4", "not a command"),
        ("explain --topk 4", "'--top-k'"),
        ("explain --top-k", "--top-k"),
        ("explain --top-k 1.5", "whole number"),
        ("explain --top-p 0,9", "'0,9' is not a number"),
        ("explain --top-p 95", "top_p"),
        ("explain --top -1", "from 0 up"),
        ("explain --top-p 0.9 --samplers k", "top_p"),
        ("explain -l 7", "15043+1"),
        ("explain --from-openai absent.json", "absent.json: No such file"),
        ("explain 1 2 --from-llama-cpp '--dry-multiplier 1'", "pass --tokenizer, or --dry-sequence-breaker none"),
        ("explain 1 2 --regex a+", "regex needs --tokenizer"),
        ("explain --reasoning-budget 5", "--reasoning-start and --reasoning-end"),
        ("explain --grammar-file absent.gbnf", "absent.gbnf: No such file"),
        ("explain --min-tokens 3", "eos_token_ids"),
        ("explain --no-strict", "--from-openai"),
        ("explain --json --markdown", "not allowed"),
        ("sample -inf -inf", "mask"),
        ("sweep topp 0.5", "'top_p'"),
        ("sweep top_p 0.5 --top-p 0.9", "setting to vary"),
        ("sweep top_k 1.5", "whole number"),
        ("generate hello", "--model"),
    ],
)
def test_a_mistake_is_one_line(cli, line, cause):
    assert cause in cli.mistake(line)


def test_a_missing_extra_gives_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "[plot]" in cli.mistake("explain --plot picture.png")
    assert not Path("picture.png").exists()


def test_as_a_program_on_an_ascii_terminal(tmp_path):
    command = [sys.executable, "-m", "pysample", "sample", '{"\\u732b": 0}']
    done = subprocess.run(command, capture_output=True, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.split()) == (0, [b"0", rb"'\u732b'"])


@pytest.mark.parametrize(("flags", "start"), [([], b"0\n"), (["--json"], b'{"')])
def test_the_first_of_many_draws_comes_at_once(flags, start):
    command = [sys.executable, "-P", "-m", "pysample", "sample", "1", "-n", "100000000", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.read(2).replace(b"\r", b"\n") == start
            process.stdout.close()
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_stream_is_a_mistake(cli, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert "is closed" in cli.mistake("sample -")


def test_an_empty_file_is_not_the_defaults(cli):
    Path("run.sh").write_text("\n")
    assert "run.sh is empty" in cli.mistake("explain --from-llama-cpp run.sh")


def test_a_key_can_be_set_aside(cli):
    line = """1 2 --from-openai '{"top_k": 1, "top_a": 5}'"""
    assert "top_a" in cli.mistake(f"explain {line}")
    assert cli.final(f"{line} --ignore top_a") == cli.final(f"{line} --no-strict") == {1: 1}


def test_explain_shows_what_the_mask_removed(cli):
    first, mask, _ = cli.json(f"explain {TENTHS} --allowed-ids 0,2 --top-k 1")["stages"]
    assert (first["tokens_left"], mask["name"], mask["tokens_left"]) == (4, "mask", 2)
    assert mask["mass_kept"] == pytest.approx(0.4, rel=1e-5)


PETS = """'{"cat": 0, "dog": 0, "s": 0, "7": 0, "\\n": 0}'"""


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("--regex '[a-z]+'", {0, 1, 2}),
        ("--choices cat --choices 7", {0, 3}),
        (r"--choices 'dogs' --choices 'dog\n' --history 1", {2, 4}),
        ('-j \'{"type": "integer"}\'', {3}),
        ("""--grammar 'root ::= "cat" | "dog"'""", {0, 1}),
        ("--bad-words cat --bad-words s", {1, 3, 4}),
        (
            "--reasoning-start cat --reasoning-end dog --reasoning-budget 0 --reasoning-budget-message 7 --history 0",
            {3},
        ),
    ],
)
def test_a_row_that_names_its_tokens_is_its_own_tokenizer(cli, flags, left):
    pytest.importorskip("llguidance")
    assert set(cli.final(f"{PETS} {flags}")) == left


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_grammars_from_files(cli, encoding):
    pytest.importorskip("llguidance")
    Path("schema.json").write_text('{"title": "é",\r\n "type": "integer"}', encoding)
    assert set(cli.final(f"{PETS} --json-schema-file schema.json")) == {3}
    Path("pets.gbnf").write_text('# é\r\nroot ::= "cat" | "dog"\r\n', encoding)
    if encoding == "utf-16":
        assert "pets.gbnf is not UTF-8" in cli.mistake(f"explain {PETS} --grammar-file pets.gbnf")
    else:
        assert set(cli.final(f"{PETS} --grammar-file pets.gbnf")) == {0, 1}
    assert "not allowed with" in cli.mistake("explain -j {} -jf schema.json")
