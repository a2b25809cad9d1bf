"""The benchmark runs and reports. How fast anything is, is not tested."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


def bench(*arguments):
    command = [sys.executable, "-X", "utf8", "-m", "bench", *arguments]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_prints_and_saves_every_suite(tmp_path):
    np.save(tmp_path / "my|model.npy", np.random.default_rng(0).exponential(1.5, (2, 2000)))
    saved = tmp_path / "results.json"
    few = ["--chains", "default", "--goals", "bitmask", "steady", "short", "--rounds", "1"]
    suites = ["models", "swept", "sizes", "calls", "goals"]
    printed = bench(*suites, *few, "--logits", tmp_path, "--output", saved, "--markdown")

    results = json.loads(saved.read_bytes())["suites"]
    assert list(results) == suites
    (times,) = results["models"][0]["rows"]
    assert times["chain"] == "default"
    assert results["models"][-1]["rows"][0]["over NumPy backend"] == pytest.approx(
        times["NumPy backend"] / times["pysample"]
    )
    assert r"### my\|model, 2,000 logits" in printed
    assert bench("--show", saved, "--markdown") == printed


def test_every_workload_is_a_valid_chain():
    code = "import pysample, bench.workloads as w; [pysample.SamplerChain(**s) for s in w.EVERY_CHAIN.values()]"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
