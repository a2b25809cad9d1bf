"""Models with a `generate` of their own: Whisper, and MusicGen, which adds a processor after the caller's."""

import numpy as np
import pytest

from pysample import SamplerChain

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from pysample.integrations.transformers import ChainLogitsProcessor, generate, set_chain  # noqa: E402

GREEDY = SamplerChain(temperature=0)


@pytest.fixture(scope="module")
def whisper_parts():
    name = "openai/whisper-tiny"
    return transformers.GenerationConfig.from_pretrained(name), transformers.AutoProcessor.from_pretrained(name)


@pytest.fixture
def whisper(whisper_parts):
    """Whisper's tokens and generation config, with small random weights."""
    torch.manual_seed(0)
    layers = {f"{side}_{size}": n for side in ("encoder", "decoder") for size, n in [("layers", 1), ("ffn_dim", 16)]}
    heads = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    config = transformers.WhisperConfig(d_model=8, init_std=1.0, decoder_start_token_id=50258, **layers, **heads)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    model.generation_config = transformers.GenerationConfig.from_dict(whisper_parts[0].to_dict())
    model.generation_config.update(alignment_heads=[[0, 0]], max_initial_timestamp_index=0)
    return model


def audio(*seconds):
    features = torch.randn(len(seconds), 80, 100 * max(seconds), generator=torch.Generator().manual_seed(0))
    mask = torch.arange(features.shape[-1]) < 100 * torch.tensor(seconds)[:, None]
    return {"input_features": features, "attention_mask": mask.long(), "max_new_tokens": 6}


def plainly(output):
    """Tokens, times and segments, without the tensors that Whisper keeps beside them."""
    if isinstance(output, dict):
        return {
            key: plainly(value)
            for key, value in output.items()
            if key in ("sequences", "segments", "tokens", "start", "end", "token_timestamps")
        }
    return list(map(plainly, output)) if isinstance(output, list) else output.tolist()


each_way_to_transcribe = pytest.mark.parametrize(
    "options",
    [
        {"return_segments": True},
        {"return_dict_in_generate": True, "language": "de", "task": "translate"},
        {"return_token_timestamps": True},
        {"condition_on_prev_tokens": True, "prompt_ids": torch.tensor([50361, 11, 12])},
        {"temperature": 0.0, "logprob_threshold": -1.0, "no_speech_threshold": 0.0},
        {"temperature": (0.0,), "logprob_threshold": -99.0, "no_speech_threshold": 0.0},
    ],
)


@pytest.mark.model
@pytest.mark.parametrize("seconds", [(30,), (70, 35)])
@each_way_to_transcribe
def test_a_greedy_chain_gives_what_whisper_gives_alone(whisper, seconds, options):
    options = {**audio(*seconds), **options, "return_timestamps": max(seconds) > 30}
    assert plainly(generate(whisper, GREEDY, **options)) == plainly(whisper.generate(**options))


@pytest.mark.model
def test_whisper_takes_features_by_position_and_an_imported_chain(whisper):
    features = audio(30)["input_features"]
    expected = whisper.generate(features, max_new_tokens=6)
    chain = SamplerChain.from_transformers(whisper.generation_config)
    assert torch.equal(generate(whisper, chain, features, max_new_tokens=6), expected)
    assert torch.equal(
        whisper.generate(features, logits_processor=[ChainLogitsProcessor(chain)], max_new_tokens=6), expected
    )


@pytest.mark.model
def test_whispers_fallback_temperatures_are_the_chains(whisper):
    chain = SamplerChain(temperature=9, seed=1)
    retried = generate(whisper, chain, **audio(30), temperature=(0.0, 3.0), logprob_threshold=0.0)
    kept = generate(whisper, chain, **audio(30), temperature=(0.0, 3.0), logprob_threshold=-99.0)
    assert kept.tolist() == whisper.generate(**audio(30)).tolist() != retried.tolist()
    assert retried.tolist() == generate(whisper, SamplerChain(temperature=3, seed=1), **audio(30)).tolist()


@pytest.mark.model
@pytest.mark.parametrize("as_list", [False, True])
def test_a_recording_keeps_its_chain_when_a_shorter_one_has_left_the_batch(whisper, as_list):
    chains = [SamplerChain(temperature=3, seed=1 + (row << 32)) for row in (0, 1)]
    batch = audio(31, 70) | {"return_timestamps": True}
    longer = batch | {name: batch[name][1:] for name in ("input_features", "attention_mask")}
    together = generate(whisper, chains if as_list else chains[0], **batch)
    assert together[1].tolist() == generate(whisper, chains[1], **longer)[0].tolist()


@pytest.mark.model
def test_a_recording_keeps_its_chain_when_only_it_is_tried_again(whisper):
    processor = ChainLogitsProcessor([SamplerChain(presence_penalty=99), SamplerChain(allowed_ids=[11])])
    options = {"temperature": (0.0, 0.5), "compression_ratio_threshold": 1.35, "max_new_tokens": 20}
    output = generate(whisper, processor, **audio(30, 30) | options)
    assert [chain.settings["temperature"] for chain in processor.chains] == [0.5]
    assert len(set(output[0].tolist())) > 10
    assert output[1].tolist() == [11] * 20


@pytest.mark.model
def test_set_chain_reaches_the_speech_pipeline(whisper, whisper_parts):
    parts = {"tokenizer": whisper_parts[1].tokenizer, "feature_extractor": whisper_parts[1].feature_extractor}
    pipeline = transformers.pipeline("automatic-speech-recognition", whisper, **parts)
    set_chain(whisper, SamplerChain(logit_bias={parts["tokenizer"].encode(" cat", add_special_tokens=False)[0]: 999}))
    # Releases whose pipeline has a config of its own ask for five beams there, as a caller might.
    beams = {"num_beams": 1} if "generation_config" in vars(pipeline) else {}
    assert pipeline(np.zeros(16000, np.float32), generate_kwargs={"max_new_tokens": 2, **beams})["text"] == " cat cat"


@pytest.fixture
def musicgen():
    torch.manual_seed(0)
    text = transformers.T5Config(vocab_size=20, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    codec = transformers.EncodecConfig(
        hidden_size=8, num_filters=2, codebook_size=16, upsampling_ratios=[2], sampling_rate=100
    )
    sizes = {"hidden_size": 8, "ffn_dim": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "num_codebooks": 2}
    start = {"pad_token_id": 16, "bos_token_id": 16}
    decoder = transformers.MusicgenDecoderConfig(vocab_size=16, initializer_factor=1.0, **sizes, **start)
    parts = {"text_encoder": text.to_dict(), "audio_encoder": codec.to_dict(), "decoder": decoder.to_dict()}
    model = transformers.MusicgenForConditionalGeneration(transformers.MusicgenConfig(**parts)).eval()
    model.generation_config = transformers.GenerationConfig(do_sample=True, decoder_start_token_id=16, **start)
    return model


@pytest.mark.parametrize("alone", [False, True])
def test_musicgens_chains_draw_from_the_guided_logits(musicgen, alone):
    chains = [SamplerChain(repeat_penalty=1.5, temperature=2, seed=seed) for seed in range(2)]
    processor = ChainLogitsProcessor(chains)
    options = {"guidance_scale": 3, "max_new_tokens": 12, "return_dict_in_generate": True, "output_logits": True}
    options |= {"input_ids": torch.tensor([[3, 4, 5]]), "attention_mask": torch.ones(1, 3, dtype=torch.long)}
    if alone:
        output = musicgen.generate(logits_processor=[processor], **options)
    else:
        output = generate(musicgen, processor, **options)

    prompted, unprompted = torch.stack(output.logits, 1).chunk(2)
    assert not torch.equal(prompted, unprompted)
    for chain, rows, used in zip(chains, unprompted + (prompted - unprompted) * 3, processor.chains, strict=True):
        chain.accept_prompt(16)
        assert [chain.sample(row) for row in rows] == used.history[1:]
        assert len(set(used.history)) > 3


def test_a_model_that_drops_the_callers_processors_is_refused(tiny_model):
    class Deaf(type(tiny_model)):
        def generate(self, *args, logits_processor, **kwargs):
            return super().generate(*args, **kwargs)

    tiny_model.__class__ = Deaf
    with pytest.raises(ValueError, match="Deaf generates in a way of its own"):
        generate(tiny_model, GREEDY, torch.tensor([[1]]), max_new_tokens=2)
