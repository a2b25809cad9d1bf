"""The transformers adapter, against a decode loop written by hand."""

import pytest

from pysample import SamplerChain

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from pysample.integrations.transformers import ChainLogitsProcessor, generate  # noqa: E402

PROMPTS = [[5, 6, 7, 8], [9, 10]]
PADDED = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 10]])
BATCH = {"input_ids": PADDED, "attention_mask": (PADDED != 0).long()}


def stateful_chain(seed=1):
    return SamplerChain(repeat_penalty=1.5, dry_multiplier=1, xtc_probability=0.3, mirostat=2, seed=seed)


def by_hand(model, chain, prompt, count):
    chain.accept_prompt(prompt)
    for _ in range(count):
        chain.sample(model(torch.tensor([chain.history])).logits[0, -1])
    return chain.history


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


def test_the_processor_works_alone_and_refuses_new_prompts_until_reset(tiny_model):
    expected = generate(tiny_model, stateful_chain(), BATCH, max_new_tokens=8, num_return_sequences=2)
    processor = ChainLogitsProcessor(stateful_chain(), attention_mask=BATCH["attention_mask"])
    call = {**BATCH, "logits_processor": [processor], "max_new_tokens": 8, "do_sample": True, "num_return_sequences": 2}
    assert torch.equal(tiny_model.generate(**call), expected)
    with pytest.raises(ValueError, match="reset"):
        tiny_model.generate(**call)
    processor.reset(attention_mask=BATCH["attention_mask"])
    assert torch.equal(tiny_model.generate(**call), expected)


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
