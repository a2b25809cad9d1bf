"""Whisper on CUDA, where its own `generate` moves tensors between the devices."""

import pytest

from pysample import SamplerChain

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from runtimes.test_transformers_audio import (  # noqa: E402
    GREEDY,
    audio,
    each_way_to_transcribe,
    plainly,
    whisper,  # noqa: F401
    whisper_parts,  # noqa: F401
)

from pysample.integrations.transformers import generate  # noqa: E402

pytestmark = pytest.mark.model


@pytest.fixture
def model(request):
    return request.getfixturevalue("whisper").cuda()


def on_cuda(options):
    return {name: value.cuda() if torch.is_tensor(value) else value for name, value in options.items()}


@pytest.mark.parametrize("seconds", [(30,), (70, 35)])
@each_way_to_transcribe
def test_a_greedy_chain_gives_what_whisper_gives_alone(model, seconds, options):
    options = on_cuda({**audio(*seconds), **options, "return_timestamps": max(seconds) > 30})
    alone = plainly(model.generate(**options))
    assert plainly(generate(model, GREEDY, **options)) == alone


def test_a_recording_keeps_its_chain_when_a_shorter_one_has_left_the_batch(model):
    chains = [SamplerChain(temperature=3, seed=seed) for seed in (1, 2)]
    batch = on_cuda(audio(31, 70)) | {"return_timestamps": True}
    longer = batch | {name: batch[name][1:] for name in ("input_features", "attention_mask")}
    assert generate(model, chains, **batch)[1].tolist() == generate(model, chains[1], **longer)[0].tolist()
