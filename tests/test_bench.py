"""The benchmark runs and reports. How fast anything is, is not tested."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny_gguf import write_tiny_gguf

ROOT = Path(__file__).parent.parent


def bench(*arguments, module="bench"):
    command = [sys.executable, "-X", "utf8", "-m", module, *arguments]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def quick(tmp_path):
    """Arguments for a short run, which is saved in results.json."""
    np.save(tmp_path / "my|model.npy", np.random.default_rng(0).exponential(1.5, (2, 2000)))
    return ["--chains", "default", "--rounds", "1", "--logits", tmp_path, "--output", tmp_path / "results.json"]


@pytest.fixture
def gguf(tmp_path):
    pytest.importorskip("gguf")
    pytest.importorskip("llama_cpp")
    return write_tiny_gguf(tmp_path / "tiny.gguf")


def test_prints_and_saves_the_suites_that_need_no_model(tmp_path, quick):
    suites, saved = ["warm", "calls", "goals"], tmp_path / "results.json"
    printed = bench(*suites, *quick, "--goals", "bitmask", "steady", "short", "--markdown")
    assert list(json.loads(saved.read_bytes())["suites"]) == suites
    assert r"| chain | my\|model, 2k |" in printed
    assert bench("--show", saved, "--markdown") == printed


def test_the_loops_speed_up_comes_from_the_times_beside_it(tmp_path, quick, gguf):
    pytest.importorskip("matplotlib")
    bench("loop", *quick, "--gguf", gguf)
    (row,) = json.loads((tmp_path / "results.json").read_bytes())["suites"]["loop"][0]["rows"]
    assert row["speed-up"] == pytest.approx(row["llama.cpp, µs"] / row["pysample, µs"])
    bench(tmp_path / "results.json", "--output", tmp_path / "chart.png", module="bench.chart")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_decode_loops_benchmark_runs(gguf):
    pytest.importorskip("llguidance")
    printed = bench("--gguf", gguf, "--rounds", "1", "--tokens", "4", module="bench.generate")
    assert printed.count("### ") == 5


def test_every_workload_is_a_valid_chain():
    code = "import pysample, bench.workloads as w; [pysample.SamplerChain(**s) for s in w.EVERY_CHAIN.values()]"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
