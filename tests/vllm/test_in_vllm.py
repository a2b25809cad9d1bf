"""The plug-in in real vLLM, against a plain loop on the logits that vLLM computed. Each engine starts once."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import witness
from front_ends import Http, Offline, Refused
from tiny_served_model import END, TEXT, WIDTH

from pysample import SamplerChain
from pysample.integrations.vllm import FAILED

SPECULATION = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
LAYOUTS = {
    "tensor": {"tensor_parallel_size": 2, "speculative_config": SPECULATION},
    "pipeline": {"pipeline_parallel_size": 2},
}

FEW = [40, 41, 42, 43]  # among so few tokens, many guesses are right
PERSON = {
    "type": "object",
    "properties": {"name": {"enum": ["cat", "dog"]}, "age": {"type": "integer", "minimum": 0, "maximum": 99}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
CHAINS = [
    {"mirostat": 2, "mirostat_tau": 3, "mirostat_eta": 0.5},
    {"xtc_probability": 0.5, "min_p": 0.02, "allowed_ids": FEW, "temperature": 2},
    {"adaptive_target": 0.3, "adaptive_decay": 0.5, "top_k": 8},
    {"dry_multiplier": 0.3, "dry_sequence_breakers": ["\n"], "allowed_ids": FEW},
    {"typical_p": 0.7, "frequency_penalty": 0.5, "penalty_scope": "output"},
    {"top_n_sigma": 1.5, "logit_bias": {" cat": 4, "7": 2}, "bad_words": ["sat"]},
    {"json_schema": PERSON},
    {"grammar": 'root ::= ("the " ("cat" | "dog") ", "){3,5}', "mirostat": 1},
    {"reasoning_start": "<think>", "reasoning_end": "</think>", "reasoning_budget": 9, "choices": ["yes", "no"]},
]


class Engine:
    def __init__(self, front_end, options, model, folder):
        self.options, self.tokenizer, self.folder = options, model.tokenizer, folder
        self.front_end = front_end(model.path, options)
        self.labels = 0

    def request(self, settings, prompt="the cat", extra=None, **keywords):
        self.labels += 1
        arguments = {"label": str(self.labels), **(extra or {})}
        if settings is not None:
            arguments["pysample"] = settings if isinstance(settings, str) else json.dumps(settings)
        return self.tokenizer.encode(prompt), {"max_tokens": 8, "extra_args": arguments, **keywords}

    def complete(self, *requests):
        return self.front_end.complete(requests)

    def seen(self, *requests, rank=0):
        labels = {keywords["extra_args"]["label"] for _, keywords in requests}
        return [row for row in witness.read(self.folder)[rank] if row.label in labels]

    def plain_loop(self, request, seed=None, length=None):
        """Raises KeyError at the first token that vLLM did not follow up."""
        prompt, keywords = request
        rows = {row.tokens: row.logits for row in self.seen(request)}
        settings = json.loads(keywords["extra_args"]["pysample"])
        chain = SamplerChain(seed=keywords["seed"] if seed is None else seed, tokenizer=self.tokenizer, **settings)
        chain.accept_prompt(prompt)
        for _ in range(length or keywords["max_tokens"]):
            if chain.sample(rows[tuple(chain.history)]) == END and not keywords.get("ignore_eos"):
                break
        return chain.history[len(prompt) :]


@pytest.fixture(
    scope="module",
    params=[(front_end, layout) for front_end in (Offline, Http) for layout in LAYOUTS],
    ids=lambda param: f"{param[0].__name__.lower()}-{param[1]}",
)
def engine(request, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(witness.FOLDER, str(folder))
        engine = Engine(request.param[0], LAYOUTS[request.param[1]], model, folder)
    yield engine
    engine.front_end.close()


@pytest.fixture(scope="module")
def crowd(engine):
    """More requests than slots, of different lengths, so that they join and leave. Some did not opt in."""
    shared = TEXT[:52] * 3
    requests = [
        engine.request(settings, f"{index} {TEXT[: 40 + index]}", seed=index, max_tokens=48 - 2 * index)
        for index, settings in enumerate(CHAINS[:6])
    ]
    requests += [engine.request(settings, shared + "<think>", seed=7, max_tokens=36) for settings in CHAINS[8:]]
    requests += [engine.request(settings, shared, seed=7, max_tokens=36) for settings in CHAINS[6:8]]
    others = [engine.request(None, prompt, temperature=0, repetition_penalty=1) for prompt in ("the dog", shared)]
    mixed = [requests[0], others[0], *requests[1:5], others[1], *requests[5:]]
    choices = {id(request): result[0] for request, result in zip(mixed, engine.complete(*mixed), strict=True)}
    return SimpleNamespace(
        opted_in=[(request, choices[id(request)]) for request in requests],
        others=[(request, choices[id(request)]) for request in others],
    )


def test_requests_match_a_plain_loop(engine, crowd):
    for request, choice in crowd.opted_in:
        assert choice.tokens == engine.plain_loop(request), request
        assert choice.stop_reason is None
    person = crowd.opted_in[-2][1]
    assert person.finish_reason == "stop" and json.loads(person.text).keys() == {"name", "age"}


def test_the_crowd_was_chunked_preempted_and_guessed(engine, crowd):
    assert any(row.thrown_away for request, _ in crowd.opted_in for row in engine.seen(request))
    assert any(row.resumed for request, _ in crowd.opted_in for row in engine.seen(request))
    if "speculative_config" in engine.options:
        guesses_were_right = {
            row.tokens == (*request[0], *choice.tokens)[: len(row.tokens)]
            for request, choice in crowd.opted_in
            for row in engine.seen(request)
            if row.guesses
        }
        assert guesses_were_right == {True, False}


def test_other_requests_are_untouched(engine, crowd):
    for request, choice in crowd.others:
        rows = {row.tokens: row.logits for row in engine.seen(request)}
        assert choice.tokens == [rows[(*request[0], *choice.tokens[:n])].argmax() for n in range(len(choice.tokens))]


@pytest.mark.parametrize("settings", [CHAINS[0] | CHAINS[1], CHAINS[3]], ids=["learning", "plain"])
def test_choices_have_their_own_seeds_and_survive_preemption(engine, settings):
    request = engine.request(settings, TEXT[:50], seed=11, n=4, max_tokens=44)
    (choices,) = engine.complete(request)
    assert any(row.resumed for row in engine.seen(request))
    assert [choice.tokens for choice in choices] == [engine.plain_loop(request, 11 + index) for index in range(4)]


def test_a_cached_prefix_is_in_the_history(engine):
    for seed in (1, 2):
        request = engine.request({"repeat_penalty": 9, "repeat_last_n": -1}, TEXT[::-1], seed=seed)
        ((choice,),) = engine.complete(request)
        assert choice.tokens == engine.plain_loop(request)
    assert choice.cached >= 32


UNSEEDED_REPLIES = set()  # of every engine so far: they are replicas with one configuration


def test_unseeded_requests_differ_but_ranks_agree(engine):
    request = engine.request({"temperature": 3, "min_tokens": 8}, n=3)
    for choice in engine.complete(request)[0]:
        assert tuple(choice.tokens) not in UNSEEDED_REPLIES
        UNSEEDED_REPLIES.add(tuple(choice.tokens))
    ranks = len(witness.read(engine.folder))
    assert ranks == engine.options.get("tensor_parallel_size", 1)
    assert len({tuple(row.tokens for row in engine.seen(request, rank=rank)) for rank in range(ranks)}) == 1


def test_every_seed_of_vllm_repeats(engine):
    requests = [engine.request({"temperature": 3}, seed=seed) for seed in (2**32 - 1, -5) for _ in range(2)]
    a, a_again, b, b_again = (choices[0].tokens for choices in engine.complete(*requests))
    assert a == a_again != b == b_again


def test_samplers_of_vllm_that_act_first_are_kept(engine):
    requests = [
        engine.request({"mirostat": 2}, seed=1, allowed_token_ids=FEW, temperature=0),
        engine.request({"top_k": 30}, seed=2, structured_outputs={"choice": ["yes", "maybe"]}),
    ]
    (few,), (word,) = engine.complete(*requests)
    assert [few.tokens, word.tokens] == [engine.plain_loop(request) for request in requests]
    assert set(few.tokens) <= set(FEW) and word.text in ("yes", "maybe")


def test_logprobs_are_the_raw_ones_and_default_samplers_are_off(engine):
    request = engine.request({"allowed_ids": FEW}, seed=1, logprobs=1)
    ((choice,),) = engine.complete(request)
    rows = {row.tokens: row.logits for row in engine.seen(request)}
    seen = np.array([rows[(*request[0], *choice.tokens[:n])] for n in range(8)])
    logprobs = seen - np.logaddexp.reduce(seen, axis=1, keepdims=True)
    assert choice.logprobs == pytest.approx(logprobs[range(8), choice.tokens], abs=1e-4)


def test_a_request_that_fails_ends_alone_and_says_so(engine):
    runs_out = {"allowed_ids": FEW, "no_repeat_ngram_size": 1}
    requests = [
        engine.request(runs_out, seed=1, max_tokens=30, ignore_eos=True),
        engine.request({"top_k": 9}, seed=2, max_tokens=12),
        engine.request({"top_k": 9}, seed=4, max_tokens=30, extra={"nan_after": 2}),
        engine.request(runs_out, seed=5, max_tokens=30, stop=["q1", "q2", "q3", "q4"]),
    ]
    (empty,), (sound,), (nan,), (no_room,) = engine.complete(*requests)
    assert sound.tokens == engine.plain_loop(requests[1]) and sound.stop_reason is None
    for request, choice, length in ((requests[0], empty, 4), (requests[2], nan, 2)):
        assert (choice.finish_reason, choice.stop_reason) == ("stop", FAILED)
        assert choice.text == engine.tokenizer.decode(engine.plain_loop(request, length=length))
    assert no_room.finish_reason == "stop" and no_room.text.endswith(FAILED)


def test_a_chat_gets_its_text_and_hears_of_failure(engine):
    request = engine.request({"allowed_ids": FEW}, "the cat\n", seed=1, max_tokens=12, extra={"nan_after": 3})
    text, stop_reason = engine.front_end.chat("the cat", request[1])
    assert (text, stop_reason) == (engine.tokenizer.decode(engine.plain_loop(request, length=3)), FAILED)


REFUSALS = [
    ("{", {}, "not valid JSON"),
    ("[" * 100_000, {}, "recursion"),
    ({"temprature": 1}, {}, "temperature"),
    ({"top_k": "many"}, {}, "top_k"),
    ({"seed": 1}, {}, "request's own seed"),
    ({"backend": "numpy"}, {}, "backend"),
    ({"logit_bias": {str(WIDTH): 1}}, {}, str(WIDTH)),
    ({"regex": "a", "eos_token_ids": [5]}, {}, "stop_token_ids"),
    ({"regex": "(a"}, {}, "regex"),
    ({"json_schema": {"type": "colour"}}, {}, "colour"),
    ({}, {"temperature": 0.5}, "own temperature"),
    ({"repeat_penalty": 1.1}, {"repetition_penalty": 1.1}, "both be applied"),
    ({"regex": "a+"}, {"structured_outputs": {"regex": "a+"}}, "both be applied"),
]


def test_bad_requests_are_refused_and_the_engine_goes_on(engine):
    for settings, keywords, cause in REFUSALS:
        with pytest.raises(Refused, match=f"(?s)pysample: .*{cause}"):
            engine.complete(engine.request(settings, **keywords))
    request = engine.request({"repeat_penalty": 1.1}, seed=1)
    assert engine.complete(request)[0][0].tokens == engine.plain_loop(request)
