"""A transformers model on CUDA, against a plain loop on the logits that it gave."""

import inspect

import numpy as np
import pytest
from runtimes.conftest import tiny_folder  # noqa: F401
from runtimes.plain_loop import LIMIT, PROMPT, chain_of, check_reply, each_kind
from runtimes.tiny_architectures import TRANSFORMERS, transformers_model
from tiny_gguf import EOS

import pysample
from pysample import SamplerChain
from pysample.cli import main
from pysample.cli.models import open_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from runtimes.transformers_cases import BATCH, PROMPTS, generating, stateful_chain  # noqa: E402

from pysample.integrations.transformers import ChainLogitsProcessor, generate, model_function, set_chain  # noqa: E402

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
WITH_LOGITS = {"return_dict_in_generate": True, "output_logits": True}


@pytest.fixture
def folder(request):
    return request.getfixturevalue("tiny_folder")


def on_cuda(kind="llama", dtype=torch.float32):
    return transformers_model(kind, pad_token_id=0).to("cuda", dtype)


def batch(device="cuda"):
    return {name: tensor.to(device) for name, tensor in BATCH.items()}


def plain(chain, prompt, rows):
    chain = chain.copy()
    chain.accept_prompt(prompt)
    return [chain.sample(row) for row in rows.cpu()]


def check_batch(output, processor, prompts=PROMPTS):
    for row, (prompt, used) in enumerate(zip(prompts, processor.chains, strict=True)):
        reply = plain(stateful_chain(used.seed), prompt, torch.stack(output.logits, 1)[row])
        assert output.sequences[row, -len(reply) :].tolist() == reply
        assert used.history == prompt + reply
    assert processor.tokens == len(prompts) * len(output.logits)


@each_dtype
@each_kind
@pytest.mark.parametrize("way", ["generate", "set_chain", "processor", "processor, sampling"])
def test_a_plain_loops_tokens_to_the_end(folder, kind, way, dtype):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).cuda()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chains, prompts = [chain_of(kind, tokenizer, seed) for seed in (1, 2)], [PROMPT, PROMPT[:5]]
    call = generating(way, model, chains)
    inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt").to("cuda")
    output = call(**inputs, max_new_tokens=LIMIT, **WITH_LOGITS)
    replies, logits = output.sequences[:, len(PROMPT) :].tolist(), torch.stack(output.logits, 1).cpu()
    for chain, prompt, rows, reply in zip(chains, prompts, logits, replies, strict=True):
        check_reply(kind, chain, prompt, rows, reply[: reply.index(EOS) + 1])


@each_dtype
@pytest.mark.parametrize("cache", [None, "static", "offloaded"])
def test_each_cache_with_several_replies_to_a_prompt(cache, dtype):
    """On a GPU, transformers compiles the model for a static cache, and replays it as a CUDA graph."""
    processor = ChainLogitsProcessor(stateful_chain())
    options = {"cache_implementation": cache, "num_return_sequences": 2, "max_new_tokens": 12, **WITH_LOGITS}
    output = generate(on_cuda(dtype=dtype), processor, batch(), **options)
    check_batch(output, processor, [prompt for prompt in PROMPTS for _ in range(2)])


@pytest.mark.parametrize("end", [None, 31])
def test_a_compiled_loop_that_stops_a_step_late_draws_nothing_there(end):
    """The chain has five tokens to give, so that a sixth draw would raise."""
    processor = ChainLogitsProcessor(SamplerChain(allowed_ids=range(11, 16), no_repeat_ngram_size=1))
    options = {"cache_implementation": "static", "eos_token_id": end, "max_new_tokens": 9}
    stop = [lambda ids, scores, **_: torch.full((2,), ids.shape[1] >= 9, device="cuda")]
    output = generate(on_cuda(), processor, batch(), stopping_criteria=stop, **options)
    assert [chain.history[-5:] for chain in processor.chains] == output[:, 4:].tolist()
    assert processor.tokens == 10


@pytest.mark.parametrize("cache", [None, "static"])
def test_scores_are_the_chains_and_stay_on_the_gpu(cache):
    chain = SamplerChain(top_k=3, temperature=0.5)
    options = {"cache_implementation": cache, "max_new_tokens": 4, "output_scores": True, **WITH_LOGITS}
    output = generate(on_cuda(), chain, batch(), **options)
    for scores, logits in zip(output.scores, output.logits, strict=True):
        assert scores.is_cuda
        np.testing.assert_array_equal(scores.cpu(), [chain.filter(row) for row in logits.cpu()])


def test_on_a_stream_of_the_callers():
    processor, model, inputs = ChainLogitsProcessor(stateful_chain()), on_cuda(), batch()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        check_batch(generate(model, processor, inputs, max_new_tokens=12, **WITH_LOGITS), processor)


def test_with_cuda_as_the_default_device():
    processor, model = ChainLogitsProcessor(stateful_chain()), on_cuda()
    with torch.device("cuda"):
        check_batch(generate(model, processor, batch(), max_new_tokens=12, **WITH_LOGITS), processor)


@pytest.mark.parametrize("first", ["cpu", "cuda"])
def test_a_model_that_is_partly_offloaded(folder, first):
    pytest.importorskip("accelerate")
    places = {"model.embed_tokens": first, "model.rotary_emb": 0, "model.layers": 0, "model.norm": 0, "lm_head": "cpu"}
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=places)
    processor = ChainLogitsProcessor(stateful_chain())
    check_batch(generate(model, processor, batch(), max_new_tokens=6, eos_token_id=None, **WITH_LOGITS), processor)
    whole = transformers.AutoModelForCausalLM.from_pretrained(folder)
    np.testing.assert_allclose(model_function(model)(PROMPT, 2), model_function(whole)(PROMPT, 2), atol=2e-3)


def test_a_pipeline(folder):
    pipeline = transformers.pipeline("text-generation", str(folder), device="cuda")
    prompt = torch.tensor([pipeline.tokenizer.encode("a cat")], device="cuda")
    expected = generate(pipeline.model, stateful_chain(), prompt, max_new_tokens=8)[0].tolist()
    set_chain(pipeline.model, stateful_chain())
    assert pipeline("a cat", max_new_tokens=8, return_tensors=True)[0]["generated_token_ids"] == expected


@pytest.mark.parametrize("name", ["num_beams", "prompt_lookup_num_tokens", "assistant_model"])
def test_beams_and_assistants_are_refused(name):
    model, ids = on_cuda(), batch()["input_ids"][:1]
    options = {name: on_cuda() if name == "assistant_model" else 2, "max_new_tokens": 4}
    with pytest.raises(ValueError, match="cannot be used with a chain"):
        generate(model, SamplerChain(), ids, **options)
    with pytest.raises(ValueError, match="cannot be used with a chain"):
        model.generate(ids, logits_processor=[ChainLogitsProcessor(SamplerChain())], **options)


@each_dtype
def test_the_processor_in_a_loop_by_hand(dtype):
    logits, (ids, mask) = torch.randn(8, 2, 32, device="cuda", dtype=dtype), batch().values()
    processor = ChainLogitsProcessor(stateful_chain(), attention_mask=mask, eos_token_id=torch.tensor(99).cuda())
    for step in logits:
        scores = processor(ids, step)
        assert (scores.device, scores.dtype) == (step.device, dtype)
        ids = torch.cat([ids, scores.argmax(1, keepdim=True)], 1)
    for row, used in enumerate(processor.chains):
        assert ids[row, 4:].tolist() == plain(stateful_chain(used.seed), PROMPTS[row], logits[:, row])


@each_dtype
@pytest.mark.parametrize("draft", [None, "lookup", lambda tokens: [3, 4]], ids=["no draft", "lookup", "function"])
@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_the_decode_loop(kind, draft, dtype):
    model, prompt, rows = on_cuda(kind, dtype), [3, 4, 5] * 3, {}
    function = model_function(model)

    def recording(tokens, n):
        logits = function(tokens, n)
        rows.update({tuple(tokens[: len(tokens) - back]): logits[n - 1 - back] for back in range(n)})
        return logits

    chain = SamplerChain(allowed_ids=[3, 4, 5], temperature=3, frequency_penalty=0.1, seed=1)
    reply = [token for step in pysample.generate(recording, chain, prompt, 24, draft=draft) for token in step.tokens]
    seen = torch.stack([rows[(*prompt, *reply[:length])] for length in range(24)])
    assert reply == plain(chain, prompt, seen)
    if dtype is torch.float32:
        with torch.no_grad():
            uncached = model(torch.tensor([prompt + reply[:-1]], device="cuda"), use_cache=False).logits[0, -24:]
        np.testing.assert_allclose(seen, uncached.cpu(), atol=0.02)


def test_beam_search_finds_transformers_beams():
    model, options = on_cuda(), {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 8}
    cache = transformers.DynamicCache()
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @torch.inference_mode()
    def step(sequences, parents):
        cache.reorder_cache(torch.from_numpy(parents))
        unread = torch.from_numpy(sequences[:, cache.get_seq_length() :])
        return model(unread.to(model.device), **{name: cache}).logits[:, -1].cpu()

    expected = model.generate(batch()["input_ids"][:1], **options)[:, 4:].tolist()
    assert [found.tokens for found in pysample.beam_search(step, PROMPTS[0], **options)] == expected


@each_dtype
def test_the_command_runs_a_model_on_the_gpu_in_its_stored_type(folder, dtype, tmp_path, capsys):
    pytest.importorskip("llguidance")
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(tmp_path)
    opened = open_model(str(tmp_path))
    function = opened.load(length=20)
    assert (opened._model.device.type, opened._model.dtype) == ("cuda", dtype)

    chain = SamplerChain(tokenizer=tokenizer, temperature=0, regex="[a-z]{8}")
    expected = "".join(step.text for step in pysample.generate(function, chain, tokenizer.encode("a cat"), 20))
    capsys.readouterr()
    assert main(["generate", "--model", str(tmp_path), "a cat", "--temp", "0", "--regex", "[a-z]{8}"]) == 0
    assert capsys.readouterr().out == expected + "\n"
