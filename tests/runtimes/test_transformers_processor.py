"""A ChainLogitsProcessor used alone: in `model.generate`, in a pipeline, and called by hand."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from pysample import SamplerChain

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from transformers_cases import BATCH, PADDED, PROMPTS, by_hand, stateful_chain  # noqa: E402

from pysample.integrations.transformers import ChainLogitsProcessor, generate  # noqa: E402


def alone(model, processor, ids=PADDED[:1], **options):
    return model.generate(ids, **{"logits_processor": [processor], "max_new_tokens": 8, **options})


def test_it_finds_new_prompts_and_their_padding(tiny_model):
    expected = generate(tiny_model, stateful_chain(), BATCH, max_new_tokens=8, num_return_sequences=2)
    processor = ChainLogitsProcessor(stateful_chain(), attention_mask=BATCH["attention_mask"], eos_token_id=31)
    for _ in range(2):
        assert torch.equal(alone(tiny_model, processor, PADDED, do_sample=True, num_return_sequences=2), expected)
        assert processor.chains[3].history == expected[3, 2:].tolist()
        assert alone(tiny_model, processor)[0].tolist() == by_hand(tiny_model, stateful_chain(), PROMPTS[0], 8)


@pytest.mark.parametrize("stops", [False, True])
def test_its_own_output_is_a_new_prompt(tiny_model, stops):
    end = by_hand(tiny_model, stateful_chain(), PROMPTS[0], 3)[-1] if stops else None
    processor = ChainLogitsProcessor(stateful_chain(), eos_token_id=end)
    output = alone(tiny_model, processor, eos_token_id=end)
    assert (output.shape[1] < 12) == stops
    again = alone(tiny_model, processor, output, attention_mask=torch.ones_like(output))
    assert again[0].tolist() == by_hand(tiny_model, stateful_chain(), output[0].tolist(), 8)


def test_it_draws_on_past_an_end_token_that_generate_lacks(tiny_model):
    expected = by_hand(tiny_model, stateful_chain(), PROMPTS[0], 8)
    assert alone(tiny_model, ChainLogitsProcessor(stateful_chain(), eos_token_id=expected[5]))[0].tolist() == expected


def test_a_pipeline_starts_it_afresh_each_time(tiny_folder):
    pipeline = transformers.pipeline("text-generation", str(tiny_folder))
    options = {"logits_processor": [ChainLogitsProcessor(stateful_chain())], "max_new_tokens": 8}
    for prompt in ("a cat", "a cat", "the dog"):
        expected = by_hand(pipeline.model, stateful_chain(), pipeline.tokenizer.encode(prompt), 8)
        assert pipeline(prompt, return_tensors=True, **options)[0]["generated_token_ids"] == expected


def test_threads_may_share_it(tiny_model):
    processor, prompts = ChainLogitsProcessor(stateful_chain()), [[n, n + 1] for n in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda ids: alone(tiny_model, processor, torch.tensor([ids]))[0].tolist(), prompts))
    assert outputs == [by_hand(tiny_model, stateful_chain(), prompt, 8) for prompt in prompts]


def test_it_draws_last_wherever_it_is_listed(tiny_model):
    processors = [
        ChainLogitsProcessor(SamplerChain(logit_bias={2: 99, 4: 50})),
        transformers.SuppressTokensLogitsProcessor([2]),
    ]
    assert alone(tiny_model, None, logits_processor=processors)[0, 4:].tolist() == [4] * 8
    assert isinstance(processors[0], ChainLogitsProcessor)


def test_wrapped_it_still_draws_or_raises(tiny_model):
    processor = ChainLogitsProcessor(stateful_chain())
    output = alone(tiny_model, lambda ids, scores: processor(ids, scores))
    assert output[0].tolist() == by_hand(tiny_model, stateful_chain(), PROMPTS[0], 8)
    with pytest.raises(ValueError, match="went on with"):
        alone(tiny_model, lambda ids, scores: processor(ids, scores).roll(1, 1))


def test_a_wrapper_may_give_each_row_a_processor_of_its_own(tiny_model):
    processors, ids = [ChainLogitsProcessor(stateful_chain(seed)) for seed in (1, 2)], PADDED[:, 2:]

    def by_row(ids, scores):
        return torch.cat([each(ids[row : row + 1], scores[row : row + 1]) for row, each in enumerate(processors)])

    expected = [by_hand(tiny_model, stateful_chain(row + 1), ids[row], 8) for row in (0, 1)]
    assert alone(tiny_model, by_row, ids).tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_beams": 3}, "num_beams"),
        ({"num_beams": 3, "do_sample": True}, "num_beams"),
        ({"prompt_lookup_num_tokens": 2}, "assisted"),
        ({"assistant_model": ...}, "assisted"),
        ({"watermarking_config": transformers.WatermarkingConfig()}, "watermarking_config"),
        ({"logits_processor": [ChainLogitsProcessor(SamplerChain()) for _ in range(2)]}, "more than one"),
    ],
)
def test_other_kinds_of_decoding_are_refused(tiny_model, options, message):
    options = {name: tiny_model if value is ... else value for name, value in options.items()}
    with pytest.raises(ValueError, match=message):
        alone(tiny_model, ChainLogitsProcessor(SamplerChain()), **options)


@pytest.mark.parametrize(
    ("name", "value", "off"),
    [("repetition_penalty", 1.3, 1.0), ("no_repeat_ngram_size", 1, 0), ("sequence_bias", [[[3], 9.0]], None)],
)
def test_the_models_own_penalties_are_refused_until_switched_off(tiny_model, name, value, off):
    setattr(tiny_model.generation_config, name, value)
    processor = ChainLogitsProcessor(stateful_chain())
    with pytest.raises(ValueError, match=f"Pass {name}={off}"):
        alone(tiny_model, processor)
    assert alone(tiny_model, processor, **{name: off})[0].tolist() == by_hand(
        tiny_model, stateful_chain(), PROMPTS[0], 8
    )


@pytest.mark.parametrize(
    "name",
    [
        *("_sample", "input_ids", "generation_config", "model_kwargs", "logits_processor", "stopping_criteria"),
        *("unfinished_sequences", "has_eos_stopping_criteria"),
    ],
)
def test_a_release_that_renames_a_part_of_the_loop_is_refused(tiny_model, monkeypatch, name):
    loop = transformers.GenerationMixin._sample
    code = loop.__code__
    renamed = {
        names: tuple("renamed" if each == name else each for each in getattr(code, names))
        for names in ("co_varnames", "co_cellvars")
    }
    monkeypatch.setattr(
        loop, "__code__", code.replace(co_name="renamed" if name == "_sample" else "_sample", **renamed)
    )

    def by_position(self, input_ids, logits_processor, stopping_criteria, generation_config, **others):
        return loop(self, input_ids, logits_processor, stopping_criteria, generation_config, **others)

    monkeypatch.setattr(transformers.GenerationMixin, "_sample", by_position)
    with pytest.raises(ValueError, match=f"transformers {transformers.__version__} has a decoding loop"):
        alone(tiny_model, ChainLogitsProcessor(SamplerChain()))


def steps_by_hand(processor, ids, logits):
    for step in logits:
        ids = torch.cat([ids, processor(ids, step).argmax(1, keepdim=True)], 1)
    return ids


def plain(chain, prompt, rows):
    chain.accept_prompt(prompt)
    return [chain.sample(row) for row in rows]


@pytest.fixture
def logits():
    return torch.randn(8, 2, 32, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_called_by_hand_it_follows_the_ids(logits, dtype):
    logits, processor = logits.to(dtype), ChainLogitsProcessor([stateful_chain(1), stateful_chain(2)])
    for ids in (PADDED, PADDED, PADDED[:, 2:]):
        output = steps_by_hand(processor, ids, logits)
        assert output[:, -8:].tolist() == [plain(stateful_chain(row + 1), ids[row], logits[:, row]) for row in (0, 1)]
    assert processor(output, logits[0]).dtype == dtype

    taken_back = steps_by_hand(processor, output[:, :5], logits[:2])
    assert [chain.history for chain in processor.chains] == taken_back.tolist()
    taken_back[0, -1] = (taken_back[0, -1] + 1) % 32
    kept = processor.chains[1].copy()
    output = steps_by_hand(processor, taken_back, logits)
    assert output[0, -8:].tolist() == plain(stateful_chain(1), taken_back[0], logits[:, 0])
    assert output[1, -8:].tolist() == plain(kept, [], logits[:, 1])


def test_called_by_hand_it_needs_to_be_told_of_padding_and_end_tokens(logits):
    chains = [SamplerChain(logit_bias={3: 99}), SamplerChain(logit_bias={4: 99})]
    processor = ChainLogitsProcessor(chains, attention_mask=BATCH["attention_mask"], eos_token_id=[3])
    steps_by_hand(processor, PADDED, logits)
    assert [chain.history for chain in processor.chains] == [[*PROMPTS[0], 3], PROMPTS[1] + [4] * 8]
    with pytest.raises(ValueError, match="reset"):
        processor(PADDED, logits[0])


def test_an_images_negative_ids_stay_out_of_the_history(logits):
    processor = ChainLogitsProcessor(SamplerChain())
    steps_by_hand(processor, torch.tensor([[5, -1, -1, 6], [7, 8, -200, 9]]), logits[:1])
    assert [chain.history[:-1] for chain in processor.chains] == [[5, 6], [7, 8, 9]]


def test_a_pickle_goes_on_with_the_same_tokens(logits):
    processor = ChainLogitsProcessor(stateful_chain())
    ids = steps_by_hand(processor, PADDED, logits)
    twin = pickle.loads(pickle.dumps(processor))
    assert torch.equal(steps_by_hand(twin, ids, logits), steps_by_hand(processor, ids, logits))


@pytest.mark.parametrize("keep", [lambda scores: scores, lambda scores: scores[:, :].numpy()[:]])
@pytest.mark.parametrize("write", [lambda scores: scores[:, 5:7].zero_(), lambda scores: scores.numpy().fill(1)])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_results_that_are_kept_or_written_to_do_not_affect_each_other(logits, keep, write, mode):
    processor, ids, kept = ChainLogitsProcessor(SamplerChain(seed=1)), PADDED, []
    for step, rows in enumerate(logits.repeat(3, 1, 1)):
        with mode():
            scores = processor(ids, rows)
        assert scores.isfinite().sum(1).tolist() == [1, 1]
        ids = torch.cat([ids, scores.argmax(1, keepdim=True)], 1)
        if step % 3:
            write(scores)
        else:
            kept.append(keep(scores))
    assert [scores.argmax(1).tolist() for scores in kept] == ids[:, 4::3].T.tolist()
