"""The transformers adapter, against a decode loop written by hand."""

import copy
import weakref
from unittest.mock import Mock

import pytest
from plain_loop import LIMIT, PROMPT, chain_of, check_reply, each_kind
from tiny_gguf import EOS

from pysample import SamplerChain

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from transformers_cases import BATCH, PADDED, PROMPTS, by_hand, generating, stateful_chain  # noqa: E402

from pysample.integrations.transformers import ChainLogitsProcessor, generate, set_chain  # noqa: E402


def test_each_row_is_a_loop_of_its_own_without_the_padding(tiny_model):
    processor = ChainLogitsProcessor(stateful_chain())
    output = generate(tiny_model, processor, BATCH, max_new_tokens=12, num_return_sequences=2)
    assert len({chain.seed for chain in processor.chains}) == 4
    assert processor.chains[0].seed == 1
    assert processor.tokens == 4 * 12
    assert processor.seconds > 0
    for row, chain in enumerate(processor.chains):
        expected = by_hand(tiny_model, stateful_chain(chain.seed), PROMPTS[row // 2], 12)
        assert chain.history == expected
        assert output[row, 4:].tolist() == expected[-12:]


def test_padding_is_found_without_a_mask_unless_it_is_an_end_token(tiny_model):
    processor = ChainLogitsProcessor(stateful_chain())
    generate(tiny_model, processor, PADDED, max_new_tokens=1)
    assert processor.chains[1].history[:-1] == [9, 10]
    generate(tiny_model, processor, PADDED, max_new_tokens=1, eos_token_id=0)
    assert processor.chains[1].history[:-1] == [0, 0, 9, 10]


def test_a_chain_for_each_row(tiny_model):
    output = generate(tiny_model, [SamplerChain(temperature=0), stateful_chain(7)], **BATCH, max_new_tokens=8)
    assert output[0].tolist() == tiny_model.generate(**BATCH, max_new_tokens=8)[0].tolist()
    assert output[1, 2:].tolist() == by_hand(tiny_model, stateful_chain(7), PROMPTS[1], 8)


def test_a_seeded_chain_repeats_and_an_unseeded_one_does_not(tiny_model):
    for chain, repeats in [(SamplerChain(seed=3), True), (SamplerChain(), False)]:
        first, second = (generate(tiny_model, chain, BATCH, max_new_tokens=30) for _ in range(2))
        assert torch.equal(first, second) == repeats
        assert chain.history == []


@pytest.mark.parametrize("passed", [False, True])
def test_the_configs_sampling_and_multinomial_do_not_run(tiny_model, monkeypatch, passed):
    config = transformers.GenerationConfig(
        do_sample=True, top_k=2, temperature=0.1, repetition_penalty=5.0, no_repeat_ngram_size=1, max_new_tokens=20
    )
    config.sequence_bias = [[[3], 9.0]]
    if not passed:
        tiny_model.generation_config = config
    monkeypatch.delattr(torch, "multinomial")
    output = generate(tiny_model, SamplerChain(seed=1), PADDED[:1], generation_config=config if passed else None)
    assert output[0].tolist() == by_hand(tiny_model, SamplerChain(seed=1), PROMPTS[0], 20)
    assert config.top_k == 2


def test_tokens_beyond_the_default_top_50_are_drawn(tiny_model):
    tiny_model.resize_token_embeddings(200, mean_resizing=False)
    output = generate(tiny_model, SamplerChain(temperature=50, seed=1), PADDED[:1].repeat(300, 1), max_new_tokens=1)
    assert len(set(output[:, -1].tolist())) > 100


@pytest.mark.parametrize("pad", [0, 3])
def test_a_finished_row_draws_no_more(tiny_model, pad):
    # The first row ends at once, and would draw its end token again and again.
    processor = ChainLogitsProcessor([SamplerChain(logit_bias={3: 99}), SamplerChain(logit_bias={3: -99})])
    output = generate(tiny_model, processor, BATCH, max_new_tokens=5, eos_token_id=3, pad_token_id=pad)
    assert output[0, 4:].tolist() == [3, pad, pad, pad, pad]
    assert processor.chains[0].history == [*PROMPTS[0], 3]
    assert processor.tokens == 6


@pytest.mark.parametrize("end", [None, 31])
def test_a_loop_that_stops_a_step_late_draws_nothing_there(tiny_model, monkeypatch, end):
    """As it does on a GPU. The chain has five tokens to give, so that a sixth draw would raise."""
    if deferred := getattr(transformers.generation.utils, "DeferredStopCheck", None):
        monkeypatch.setattr(deferred, "is_supported", lambda *_, **__: True)
        monkeypatch.setattr(torch, "Event", lambda **_: Mock())
    processor = ChainLogitsProcessor(SamplerChain(allowed_ids=range(11, 16), no_repeat_ngram_size=1))
    stop = [lambda ids, scores, **_: torch.full((2,), ids.shape[1] >= 9)]
    output = generate(tiny_model, processor, BATCH, stopping_criteria=stop, eos_token_id=end, max_new_tokens=9)
    assert [chain.history[-5:] for chain in processor.chains] == output[:, 4:].tolist()
    assert processor.tokens == 10


def test_scores_are_the_chains_distribution_and_logits_the_models(tiny_model):
    options = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    output = generate(tiny_model, SamplerChain(top_k=3, temperature=0.5), BATCH, max_new_tokens=4, **options)
    assert len(output["scores"]) == 4
    for scores, logits in zip(output.scores, output.logits, strict=True):
        assert logits.isfinite().all()
        torch.testing.assert_close(scores.softmax(1).topk(3).values, (logits.topk(3).values / 0.5).softmax(1))


def test_the_callers_constraints_come_before_the_chain(tiny_model):
    output = generate(
        tiny_model,
        SamplerChain(top_k=1),
        BATCH,
        max_new_tokens=3,
        num_return_sequences=2,
        prefix_allowed_tokens_fn=lambda prompt, ids: [[11, 12], [12, 13]][prompt],
        logits_processor=[transformers.SuppressTokensLogitsProcessor([12])],
    )
    assert output[:, 4:].tolist() == [[11] * 3] * 2 + [[13] * 3] * 2


def test_embedded_inputs_have_no_prompt_in_the_history(tiny_model):
    processor = ChainLogitsProcessor(SamplerChain(temperature=0))
    inputs = {"inputs_embeds": tiny_model.get_input_embeddings()(PADDED), "attention_mask": BATCH["attention_mask"]}
    generate(tiny_model, processor, inputs, max_new_tokens=4)
    assert [chain.history for chain in processor.chains] == tiny_model.generate(**inputs, max_new_tokens=4).tolist()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_beams": 2}, ValueError, "num_beams.*beam_search"),
        ({"generation_config": transformers.GenerationConfig(num_beams=2)}, ValueError, "num_beams"),
        ({"prompt_lookup_num_tokens": 3}, ValueError, "assisted decoding"),
        ({"assistant_model": torch.nn.Identity()}, ValueError, "assisted decoding"),
        ({"cache_implementation": "paged"}, ValueError, "own decoding loop"),
        ({"watermarking_config": transformers.WatermarkingConfig()}, ValueError, "after the chain"),
        ({"temperature": 0.5}, TypeError, "temperature=0.5.*on the chain"),
        ({"do_sample": False}, TypeError, "temperature=0"),
        ({"chain": [SamplerChain()]}, ValueError, "1 chains for 2 rows"),
        ({"chain": PADDED}, TypeError, "SamplerChain"),
        ({"pixel_values": torch.zeros(5, 3), "num_return_sequences": 2}, ValueError, "one row for each prompt"),
    ],
)
def test_what_a_chain_cannot_honour_is_refused(tiny_model, options, error, message):
    with pytest.raises(error, match=message):
        generate(tiny_model, **{"chain": SamplerChain(), **BATCH, "max_new_tokens": 2, **options})


@each_kind
@pytest.mark.parametrize("way", ["generate", "set_chain", "processor"])
def test_a_plain_loops_tokens_to_the_end_twice(tiny_folder, kind, way):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    chains, prompts = [chain_of(kind, tokenizer, seed) for seed in (1, 2)], [PROMPT, PROMPT[:5]]
    call = generating(way, model, chains)
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    for _ in range(2):
        output = call(**inputs, max_new_tokens=LIMIT, return_dict_in_generate=True, output_logits=True)
        replies, logits = output.sequences[:, len(PROMPT) :].tolist(), torch.stack(output.logits, 1)
        for chain, prompt, rows, reply in zip(chains, prompts, logits, replies, strict=True):
            check_reply(kind, chain, prompt, rows, reply[: reply.index(EOS) + 1])


def test_an_imported_chain_applies_nothing_twice(tiny_model):
    tiny_model.generation_config = config = transformers.GenerationConfig(
        do_sample=True, temperature=2.0, repetition_penalty=1.5, no_repeat_ngram_size=3, max_new_tokens=30
    )
    config.update(sequence_bias=[[[4], 2.0]], suppress_tokens=[6], bad_words_ids=[[1, 2]])
    chain = SamplerChain.from_transformers(config, seed=1)
    assert generate(tiny_model, chain, PADDED[:1])[0].tolist() == by_hand(tiny_model, chain, PROMPTS[0], 30)


def test_an_imported_minimum_length_gives_way_where_only_the_end_is_left(tiny_model):
    tiny_model.generation_config.update(min_new_tokens=5, eos_token_id=3)
    chain = SamplerChain.from_transformers(tiny_model.generation_config, forced_tokens=[1, 3])
    assert generate(tiny_model, chain, PADDED[:1], max_new_tokens=9)[0].tolist() == [*PROMPTS[0], 1, 3]


@pytest.mark.parametrize("sampling", [{}, {"do_sample": True}, {"do_sample": True, "top_k": 2, "temperature": 0.1}])
def test_set_chain_reaches_a_pipeline_until_it_is_taken_off(tiny_folder, sampling):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)
    model.generation_config.update(**sampling)
    own_config = model.generation_config.to_dict()
    pipeline = transformers.pipeline("text-generation", model, tokenizer=str(tiny_folder))
    set_chain(model, SamplerChain(temperature=0))
    set_chain(model, stateful_chain())
    expected = by_hand(model, stateful_chain(), pipeline.tokenizer.encode("a cat"), 8)
    for _ in range(2):
        assert pipeline("a cat", max_new_tokens=8, return_tensors=True)[0]["generated_token_ids"] == expected
    with pytest.raises(TypeError, match=r"temperature=0\.2"):
        pipeline("a cat", temperature=0.2)
    set_chain(model, None)
    assert "generate" not in vars(model)
    assert model.generation_config.to_dict() == own_config


def test_a_calls_own_chain_and_positional_arguments_hold_under_set_chain(tiny_model):
    set_chain(tiny_model, SamplerChain(logit_bias={2: 99}))
    assert generate(tiny_model, SamplerChain(logit_bias={4: 99}), PADDED, max_new_tokens=1)[0, -1] == 4
    assert tiny_model.generate(PADDED, transformers.GenerationConfig(max_new_tokens=2))[0, 4:].tolist() == [2, 2]
    with pytest.raises(TypeError, match="model that can generate"):
        set_chain("gpt2", SamplerChain())


def test_continuous_batching_is_refused_under_set_chain(tiny_model):
    set_chain(tiny_model, SamplerChain())
    with pytest.raises(ValueError, match="generate_batch"):
        tiny_model.generate_batch(PROMPTS, generation_config=transformers.GenerationConfig(max_new_tokens=2))
    set_chain(tiny_model, None)
    assert "init_continuous_batching" not in vars(tiny_model)


def test_a_greedy_chain_takes_do_sample_false(tiny_model):
    options = {**BATCH, "do_sample": False, "max_new_tokens": 8}
    assert torch.equal(generate(tiny_model, SamplerChain(temperature=0), **options), tiny_model.generate(**options))


@pytest.mark.model
def test_token_healing_mends_the_prompt_as_it_does_without_a_chain():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    inputs = tokenizer("The link is http:", return_tensors="pt")
    options = {**inputs, "token_healing": True, "tokenizer": tokenizer, "max_new_tokens": 1}
    healed = model.generate(**options)[0, :-1].tolist()
    assert healed != inputs.input_ids[0].tolist()
    set_chain(model, SamplerChain(logit_bias={7: 999}))
    assert model.generate(**options)[0].tolist() == [*healed, 7]


def test_set_chain_neither_keeps_a_model_alive_nor_ties_its_copy_to_it(tiny_model):
    set_chain(tiny_model, stateful_chain())
    twin = copy.deepcopy(tiny_model)
    twin.lm_head.weight.data *= -1
    assert twin.generate(PADDED[:1], max_new_tokens=8)[0].tolist() == by_hand(twin, stateful_chain(), PROMPTS[0], 8)
    alive, orphan = weakref.ref(twin), twin.generate
    del twin
    assert alive() is None
    with pytest.raises(ReferenceError, match="model is gone"):
        orphan(PADDED)


@pytest.mark.model
def test_stop_strings_and_streamers_on_a_real_model(capsys):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    processor = ChainLogitsProcessor(SamplerChain(top_k=5, seed=1))
    options = {"max_new_tokens": 40, "stop_strings": [".", ","], "tokenizer": tokenizer}

    inputs = tokenizer(["He said that", "It was the end of the"], padding=True, return_tensors="pt")
    output = generate(model, processor, inputs, num_return_sequences=2, **options)
    assert tokenizer.pad_token_id in output[:, -1]
    for row, chain in zip(output, processor.chains, strict=True):
        assert chain.history == row[row != tokenizer.pad_token_id].tolist()
        assert {".", ","} & set(tokenizer.decode(chain.history[-1]))

    streamer = transformers.TextStreamer(tokenizer)
    output = generate(model, processor, tokenizer("He said", return_tensors="pt"), streamer=streamer, **options)
    assert capsys.readouterr().out == tokenizer.decode(output[0]) + "\n"


@pytest.mark.model
def test_an_encoder_decoder_keeps_its_source_text_out_of_the_history():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    texts = [f"translate English to German: {text}" for text in ("Thank you.", "The house is very small.")]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    processor = ChainLogitsProcessor(SamplerChain(temperature=0))
    output = generate(model, processor, inputs, max_new_tokens=12, num_return_sequences=2)
    assert torch.equal(output, model.generate(**inputs, max_new_tokens=12).repeat_interleave(2, dim=0))
    assert processor.chains[-1].history == output[-1].tolist()
