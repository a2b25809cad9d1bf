"""The plug-in with no engine around it, for what is too slow or too rare to bring about in one."""

import copy
import gc
import json
import random
import shutil
from functools import partial
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from tiny_served_model import END, WIDTH
from vllm import EngineArgs, SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext

from pysample import SamplerChain
from pysample.integrations.vllm import FAILED, ChainLogitsProcessor
from pysample.integrations.vllm.rows import OnCpu
from pysample.integrations.vllm.served import ServedModel

SLOTS, PROMPT = 8, [7, 8, 9]
LEARNS = {"mirostat": 2, "mirostat_eta": 0.5, "xtc_probability": 0.5}


def params(settings, **keywords):
    text = settings if isinstance(settings, str) else json.dumps(settings)
    return SamplingParams(**{"max_tokens": 100, "extra_args": {"pysample": text}} | keywords)


def row_after(tokens):
    return np.random.default_rng(tokens).standard_normal(WIDTH, np.float32) * 3


def plain_loop(settings, seed, length):
    chain = SamplerChain(seed=seed, **settings)
    chain.accept_prompt(PROMPT)
    return PROMPT + [chain.sample(row_after(chain.history)) for _ in range(length)]


@pytest.fixture(scope="module")
def config(model):
    return EngineArgs(model.path, max_model_len=128, enforce_eager=True).create_engine_config()


class Runner:
    """Keeps the slots, as vLLM's model runner does."""

    def __init__(self, config, device="cpu"):
        self.tokens, self.tensor = {}, partial(torch.tensor, device=device)
        self.states = SimpleNamespace(
            vocab_size=WIDTH,
            max_num_reqs=SLOTS,
            all_token_ids=SimpleNamespace(gpu=torch.zeros(SLOTS, 128, dtype=torch.int32, device=device)),
            prompt_len=SimpleNamespace(np=np.full(SLOTS, len(PROMPT))),
            prefill_len=SimpleNamespace(np=np.zeros(SLOTS, int)),
        )
        self.processor = ChainLogitsProcessor(config, self.states)

    def add(self, slot, request, tokens=PROMPT):
        self.tokens[slot], self.states.prefill_len.np[slot] = list(tokens), len(tokens)
        return self.processor.add_request(slot, request)

    def apply(self, guesses, row_of=row_after):
        """The rows before and after the plug-in. `guesses` has a list for each slot of the step."""
        layout = [(slot, n, self.tokens[slot] + ids[:n]) for slot, ids in guesses.items() for n in range(len(ids) + 1)]
        for slot in guesses:
            self.states.all_token_ids.gpu[slot, : len(self.tokens[slot])] = self.tensor(self.tokens[slot])
        slots, offsets, histories = zip(*layout, strict=True)
        context = LogitsContext(
            expanded_idx_mapping=self.tensor(slots, dtype=torch.int32),
            idx_mapping=self.tensor(list(guesses)),
            idx_mapping_np=np.array(list(guesses)),
            expanded_local_pos=self.tensor(offsets),
            input_ids=self.tensor([history[-1] for history in histories], dtype=torch.int32),
            pos=self.tensor([len(history) - 1 for history in histories]),
            seq_lens_upper_bound_np=None,
        )
        before = np.stack([row_of(history) for history in histories])
        return before, self.processor.apply(self.tensor(before), context).numpy(force=True)

    def step(self, *slots, times=1, row_of=row_after):
        for _ in range(times):
            for slot, row in zip(slots, self.apply({slot: [] for slot in slots}, row_of)[1], strict=True):
                self.tokens[slot].append(int(row.argmax()))


@pytest.fixture
def runner(config):
    return Runner(config)


@pytest.mark.parametrize("opted_in", [[0, 1, 2, 3, 4, 5], [1, 2, 5], [4]])
@pytest.mark.parametrize("copied", [False, True], ids=["in place", "as from a device"])
def test_only_rows_that_opted_in_are_copied_or_changed(runner, monkeypatch, opted_in, copied):
    copies = []

    def copy_(host, source):
        copies.append(len(source))
        return torch.add(source, 0, out=host)

    if copied:
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)
        monkeypatch.setattr(torch.Tensor, "copy_", copy_)
    for slot in range(6):
        runner.add(slot, params(LEARNS, seed=slot))  # a slot's earlier occupant must leave no trace
        request = params(LEARNS, seed=slot) if slot in opted_in else SamplingParams()
        assert runner.add(slot, request) == (slot in opted_in)

    # Of its three guesses, each slot has `slot % 4` right.
    truth = {slot: plain_loop(LEARNS, slot, 4)[3:] for slot in range(6)}
    guesses = {slot: [(t + (n == slot % 4)) % WIDTH for n, t in enumerate(truth[slot][:3])] for slot in range(6)}
    before, after = runner.apply(guesses)
    for row in range(24):
        slot, n = divmod(row, 4)
        if slot in opted_in and n <= slot % 4:
            assert np.flatnonzero(after[row] > -np.inf).tolist() == [truth[slot][n]]
        else:
            assert np.array_equal(before[row], after[row])
    assert copies == [4 * len(opted_in)] * copied


def test_threads_share_the_clearing_of_a_large_batch():
    logits, tokens = torch.ones(60, 80_000), {row: row * 7 for row in range(60) if row not in (3, 4, 40)}
    OnCpu(logits, 3).leave_only(tokens)
    assert (logits > -np.inf).sum(1).tolist() == [1 if row in tokens else 80_000 for row in range(60)]
    assert logits.argmax(1)[list(tokens)].tolist() == list(tokens.values())


@pytest.mark.parametrize("settings", [LEARNS, {"adaptive_target": 0.2}, {"top_p": 0.9, "repeat_penalty": 2}])
def test_requests_shuffled_between_slots_match_a_plain_loop(runner, settings):
    """Seeds come in pairs, so that twins cannot be told apart."""
    rng, waiting, running = random.Random(0), [(seed // 2, PROMPT) for seed in range(20)], {}
    while waiting or running:
        for slot in rng.sample(range(SLOTS), SLOTS):
            if slot not in running and waiting and rng.random() < 0.5:
                running[slot], tokens = waiting.pop(rng.randrange(len(waiting)))
                runner.add(slot, params(settings, seed=running[slot]), tokens)
        if stepping := [slot for slot in running if rng.random() < 0.8]:
            runner.step(*stepping)
        for slot in list(running):
            if len(runner.tokens[slot]) == 23:
                assert runner.tokens[slot] == plain_loop(settings, running.pop(slot), 20)
            elif rng.random() < 0.2:
                waiting.append((running.pop(slot), runner.tokens[slot]))


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 20},
        {"regex": "[a-z]{2}"},  # which goes on past its end token
        {"reasoning_start": [9], "reasoning_end": [1, 2], "reasoning_budget": 2},
    ],
)
def test_a_request_may_come_back_without_its_last_tokens(runner, model, settings):
    runner.add(0, params(settings, seed=1))
    runner.step(0, times=9)
    runner.add(1, params(settings, seed=1), runner.tokens[0][:-2])
    runner.step(1, times=8)
    assert runner.tokens[1] == plain_loop(settings | {"tokenizer": model.tokenizer}, 1, 15)


def test_a_token_that_something_else_chose_enters_the_history(runner):
    runner.add(0, params({"allowed_ids": [1, 2, 3], "no_repeat_ngram_size": 1}, seed=1))
    runner.step(0)
    runner.tokens[0][-1] = runner.tokens[0][-1] % 3 + 1
    runner.step(0, times=2)
    assert sorted(runner.tokens[0][3:]) == [1, 2, 3]


def test_unseeded_choices_part_after_preemption(runner):
    for slot in (0, 1):
        runner.add(slot, params({"mirostat": 2, "mirostat_tau": 8, "forced_tokens": [5, 6]}))
    runner.step(0, 1, times=2)
    runner.add(2, params({"mirostat": 2, "mirostat_tau": 8, "forced_tokens": [5, 6]}), runner.tokens[0])
    runner.step(0, 1, 2, times=20)
    assert len({tuple(tokens) for tokens in runner.tokens.values()}) == 3


def test_data_parallel_replicas_draw_differently(config):
    replies = []
    for replica in (0, 0, 1):
        config = copy.deepcopy(config)
        config.parallel_config.data_parallel_index = replica
        runner = Runner(config)
        runner.add(0, params({}))
        runner.step(0, times=20)
        replies.append(runner.tokens[0])
    assert replies[0] == replies[1] != replies[2]


@pytest.mark.parametrize("settings", ["{", {"top_k": "x"}, {"regex": "("}, {"logit_bias": {"999": 1}}])
def test_what_slips_past_the_front_end_fails_its_request_alone_and_for_good(runner, model, settings):
    bad = params(settings)
    bad.update_from_generation_config({}, END)
    runner.add(0, bad)
    runner.add(1, params(LEARNS, seed=1))
    runner.step(0, 1, times=2)
    runner.add(2, bad, runner.tokens[0])  # preempted half-way through its last words
    runner.step(2, 1, times=2)
    assert runner.tokens[2] == [*PROMPT, *model.tokenizer.encode(FAILED), END]
    assert runner.tokens[1] == plain_loop(LEARNS, 1, 4)


def test_tokenizers_of_vllms_own(tmp_path):
    shutil.copy(files("mistral_common") / "data" / "tokenizer.model.v1", tmp_path)
    mistral = MistralTokenizer.from_pretrained(tmp_path)
    assert mistral.decode(ServedModel(32_000, mistral).failure_tokens, skip_special_tokens=True) == FAILED
    assert ServedModel(32_000, object()).vocabulary is None


def test_memory_is_bounded_over_100_000_requests(runner):
    """Each leaves early, as by a stop string, so that it might have been preempted and is kept for a while."""
    row, used = row_after(PROMPT), []
    for number in range(100_000):
        runner.add(number % SLOTS, params({"mirostat": 2, "mirostat_tau": 1 + number / 1e5}))
        if number % SLOTS == SLOTS - 1:
            runner.step(*range(SLOTS), row_of=lambda _: row)
        if number in (10_000, 99_999):
            gc.collect()
            used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 4_000_000  # less than 50 bytes a request


@pytest.mark.parametrize(
    ("part", "name", "value", "cause"),
    [
        ("parallel_config", "enable_batch_sharded_sampling", True, "enable_batch_sharded_sampling"),
        ("model_config", "logprobs_mode", "processed_logprobs", "logprobs_mode"),
        (None, "speculative_config", SimpleNamespace(rejection_sample_method="synthetic"), "synthetic"),
        (None, "speculative_config", SimpleNamespace(rejection_sample_method="fly"), "fly"),
        (None, "watermark_config", object(), "watermark"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(config, monkeypatch, part, name, value, cause):
    monkeypatch.setattr(getattr(config, part) if part else config, name, value)
    with pytest.raises(ValueError, match=cause):
        Runner(config)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (params("[1]"), "JSON object"),
        (SamplingParams(extra_args={"pysample": 5}), "JSON object"),
        (SamplingParams(extra_args={"pysample": {"sampler_sequence": [print]}}), "JSON"),
        (params({"tokenizer": "tokenizer.json"}), "served model's tokenizer"),
        (params({"bad_words_ids": [[1]] * 100_000}), "at most"),
        (params({"sampler_sequence": "ky" * 5000}), "sampler_sequence"),
        (params({"choices": []}), "choices"),
        (params({}, seed=2**63 - 1, n=2), "64-bit"),
        (params({}, top_k=5, top_p=0.5, min_p=0.1), "top_k.*top_p.*min_p"),
        (params({}, thinking_token_budget=0), "reasoning_budget"),
        (params({}, trace_decode_token_ids=[1]), "forced_tokens"),
        (params({}, watermarking=True), "watermarking"),
        (params({"presence_penalty": 1}, presence_penalty=1), "both"),
        (params({"logit_bias": {"1": 1}}, logit_bias={2: 1}), "both"),
        (params({"choices": ["a"]}, structured_outputs=StructuredOutputsParams(regex="a")), "both"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_are_value_errors_that_name_the_cause(request_, cause):
    with pytest.raises(ValueError, match=cause):
        ChainLogitsProcessor.validate_params(request_)


@pytest.mark.parametrize(
    "request_",
    [
        SamplingParams(top_p=0.5, extra_args={"another plug-in": 1}),
        SamplingParams(extra_args={"pysample": {"logit_bias": {5: 1.0}}}),
        params({"json_schema": {"type": "object"}, "bad_words": ["no"]}, temperature=0, top_k=-1),
        params({"repeat_penalty": 1.0, "frequency_penalty": 1}, repetition_penalty=1.2),
    ],
)
def test_sound_requests_pass_unchanged(request_):
    before = copy.deepcopy(request_)
    ChainLogitsProcessor.validate_params(request_)
    assert request_ == before
