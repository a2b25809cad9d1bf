"""Every way to hand over logits, masks and ids."""

import array
import subprocess
import sys

import numpy as np
import pytest
from random_chains import as_bitmask

from pysample import SamplerChain, draw, sample_batch

ROW = (np.random.default_rng(0).integers(-40, 40, 700) / 4).astype(np.float32)  # exact in every float type


def misaligned(row):
    return np.frombuffer(b"\0" + row.tobytes(), row.dtype, offset=1)


class OnlyDLPack:
    def __init__(self, source, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, lambda: device


def assert_reads_as_row(make, logits):
    chain = make(top_p=0.9, seed=1)
    np.testing.assert_array_equal(chain.filter(logits), chain.filter(ROW))
    assert chain.copy().sample(logits) == chain.sample(ROW)


@pytest.mark.parametrize(
    "convert",
    [
        lambda row: row.tolist(),
        lambda row: row.astype("f8"),
        lambda row: row.astype("f2"),
        lambda row: row.astype(">f4"),
        lambda row: row.astype(">f2"),
        lambda row: row[None],
        lambda row: row[None, None],
        lambda row: np.repeat(row, 2)[::2],
        lambda row: row[::-1].copy()[::-1],
        lambda row: np.stack([row, row], axis=1).T[:1],
        misaligned,
        lambda row: misaligned(row.astype("f2")),
        lambda row: array.array("f", row),
        memoryview,
        OnlyDLPack,
    ],
)
def test_array_types(make, convert):
    assert_reads_as_row(make, convert(ROW))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_torch(make, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(ROW).to(getattr(torch, dtype))
    negated = torch._neg_view(-tensor)
    for logits in (tensor, tensor[None], tensor.clone().requires_grad_(), tensor.repeat_interleave(2)[::2], negated):
        assert_reads_as_row(make, logits)
    assert_reads_as_row(make, OnlyDLPack(tensor))
    assert_reads_as_row(make, [tensor.clone().requires_grad_()])
    assert make([lambda ids, logits: tensor, "top_k"], top_k=1).sample(ROW * 0) == ROW.argmax()
    assert draw(tensor.abs(), 0.5) == draw(np.abs(ROW), 0.5)
    steps = torch.stack([tensor.flip(0), tensor]).expand(3, 2, -1)
    assert sample_batch([make(temperature=0) for _ in range(3)], steps[:, -1]).tolist() == [ROW.argmax()] * 3


def test_torch_masks_and_ids(make):
    torch = pytest.importorskip("torch")
    chain, allowed = make(temperature=0), np.arange(700) == 5
    assert chain.sample(ROW, allow=torch.from_numpy(allowed)) == 5
    assert chain.sample(ROW, bitmask=torch.from_numpy(as_bitmask(allowed))[None]) == 5
    chain.accept_prompt(torch.tensor([[1, 2]])), chain.accept(torch.tensor(3))
    assert chain.history == [5, 5, 1, 2, 3]
    with pytest.raises(ValueError, match=r"\.cpu\(\)"):
        chain.sample(torch.zeros(5, device="meta"))


def test_ml_dtypes(make):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    for _ in range(2):  # the first meeting takes another path
        assert_reads_as_row(make, ROW.astype(ml_dtypes.bfloat16))
    assert make(temperature=0).sample(np.array([1, 4, 2], ml_dtypes.float8_e4m3fn)) == 1


@pytest.mark.parametrize("device_type", [2, 13], ids=["CUDA", "managed"])
def test_an_array_on_a_gpu_says_what_to_do(device_type):
    with pytest.raises(ValueError, match=r"GPU.*\.cpu\(\)"):
        SamplerChain().sample(OnlyDLPack(ROW, device=(device_type, 0)))


def test_a_masked_array_keeps_its_mask(make):
    assert make().distribution(np.ma.array([1, 2, 3], mask=[0, 1, 0])).ids.tolist() == [2, 0]
    rows = [np.array([1.0, 2, 3]), np.ma.array([1.0, 2, 3], mask=[0, 0, 1])]
    for batch in (rows, [[row] for row in rows], np.ma.stack(rows)):
        assert sample_batch(make(temperature=0).spawn(2), batch).tolist() == [2, 1]


def test_no_other_array_library_is_imported():
    code = "import sys, pysample; pysample.SamplerChain().sample([1]); print({'torch', 'ml_dtypes'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "set()"


def test_every_float16_is_read_exactly(isa):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    row = every[~np.isnan(every) & (every != np.inf)]
    np.testing.assert_array_equal(SamplerChain().filter(row), SamplerChain().filter(row.astype("f4")))
    negative = row[row < 0]
    assert SamplerChain(temperature=0).sample(negative) == negative.argmax()


def test_the_row_is_never_written(make):
    row, bitmask = np.tile(ROW, 20), np.full(500, -1, np.int32)
    make(logit_bias={1: -np.inf, 2: 3}, top_p=0.9).sample(row, bitmask=bitmask)
    assert (row == np.tile(ROW, 20)).all() and (bitmask == -1).all()


@pytest.mark.parametrize(
    ("logits", "error", "message"),
    [
        (np.zeros((2, 5), "f4"), ValueError, r"logits\[-1\].*sample_batch"),
        (np.zeros((1, 3, 5), "f4"), ValueError, r"logits\[0, -1\]"),
        (np.zeros((5, 1), "f4"), ValueError, "one row"),
        (np.zeros(0, "f4"), ValueError, "1 to 16777216"),
        (np.broadcast_to(np.float32(0), 2**24 + 1), ValueError, "1 to 16777216"),
        (np.zeros((), "f4"), ValueError, "shape"),
        ([0, 1e300], ValueError, "index 1 "),
        (None, TypeError, "real numbers"),
        (["1", "2"], TypeError, "real numbers"),
        ([1j], TypeError, "real numbers"),
        (bytearray(16), TypeError, "raw bytes"),
        (np.array([True, False]), TypeError, "allow="),
        ([True, False], TypeError, "allow="),
        (np.ones(5, np.uint8), TypeError, "quantised"),
        (np.ones(5, np.uint16), TypeError, "bfloat16"),
        (np.ma.array(np.ones(5, np.uint16)), TypeError, "bfloat16"),
    ],
)
def test_bad_logits(make, logits, error, message):
    with pytest.raises(error, match=message):
        make().sample(logits)


def test_the_widest_row():
    row = np.zeros(2**24, np.float16)
    assert SamplerChain(top_p=0.75).sample(row, u=1 - 2**-53) == 3 * 2**22 - 4
    row[-1] = 1
    assert SamplerChain(temperature=0).sample(row) == 2**24 - 1


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf])
def test_a_bad_logit_is_found_in_every_place(isa, dtype, bad):
    chains = [SamplerChain(temperature=0), SamplerChain(logit_bias=dict.fromkeys(range(0, 600, 7), -np.inf))]
    for index in range(600):
        row = np.where(np.arange(600) % 5 == 0, -np.inf, ROW[:600]).astype(dtype)
        row[index] = row[-1] = bad
        for chain in chains:
            with pytest.raises(ValueError, match=f"index {index} "):
                chain.sample(row)


def test_huge_logits_are_not_mistaken_for_infinite(make):
    assert make(top_k=3).distribution(np.full(600, 3e38, np.float32)).ids.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mask", "left"),
    [
        ({"allow": [9, 3, 3]}, [3, 9]),
        ({"allow": np.array([3, 9], ">u2")}, [3, 9]),
        ({"allow": misaligned(np.array([3, 9]))}, [3, 9]),
        ({"allow": range(9, 0, -6)}, [3, 9]),
        ({"allow": range(255, 258)}, [255, 256, 257]),
        ({"allow": [[i in (3, 699) for i in range(700)]]}, [3, 699]),
        ({"bitmask": [1 << 31, 2]}, [31, 33]),
        ({"bitmask": np.array([-(2**31), 2], ">i4")}, [31, 33]),
        ({"bitmask": np.array([0] * 21 + [-1] * 9, np.int32)}, list(range(672, 700))),
        ({"bitmask": [0b1100], "allow": [1, 3, 40]}, [3]),
        ({"bitmask": [0b1100], "allow": [40, 3, 1]}, [3]),
        ({"bitmask": [0b1100], "allow": range(3, 50)}, [3]),
        ({"bitmask": [0b1100], "allow": np.arange(700) % 2 == 1}, [3]),
        ({"bitmask": np.array([0b1100], np.int32), "allow": np.array([1, 3, 40])}, [3]),
        ({"bitmask": np.array([[0b1100]], np.int32), "allow": range(3, 50)}, [3]),
        ({"allow": np.array([3, 5, 7, 9, 11])[::2]}, [3, 7, 11]),
        ({"deny": range(1, 699)}, [0, 699]),
        ({"deny": np.arange(2, 700)}, [0, 1]),
        ({"deny": np.arange(700) != 8}, [8]),
        ({"deny": [], "allow": [4]}, [4]),
        ({"deny": {3, 8}, "allow": range(7, 10), "bitmask": [0b1110000000]}, [7, 9]),
    ],
)
def test_masks(make, mask, left):
    row = np.zeros(700, np.float32)
    assert sorted({make().sample(row, u=u, **mask) for u in np.arange(0.01, 1, 0.02)}) == left
    assert make().distribution(row, **mask).ids.tolist() == left


def test_a_mask_may_be_an_iterator(make):
    assert make().distribution(ROW * 0, allow=iter([3, 9, 10]), deny=iter([9])).ids.tolist() == [3, 10]


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        ({"allow": [3, 700]}, ValueError, "id 700, outside"),
        ({"allow": [699, 700]}, ValueError, "id 700, outside"),
        ({"allow": [-1, 3]}, ValueError, "id -1, outside"),
        ({"allow": [10**30]}, ValueError, "out of range"),
        ({"allow": range(10**30)}, ValueError, "outside"),
        ({"allow": []}, ValueError, "No token is left"),
        ({"allow": range(5, 5)}, ValueError, "No token is left"),
        ({"allow": np.arange(700) % 2}, ValueError, "ambiguous"),
        ({"allow": np.arange(690) % 2}, ValueError, "ambiguous"),
        ({"allow": (np.arange(700) % 2 * 255).astype(np.uint8)}, ValueError, "0 or 255, which is ambiguous"),
        ({"allow": np.arange(700) % 2 * 255}, ValueError, "ambiguous"),
        ({"allow": np.full(700, 255, np.uint8)}, ValueError, "ambiguous"),
        ({"allow": np.arange(690) % 2 * 255}, ValueError, "ambiguous"),
        ({"allow": np.arange(700) % 2 * 100}, ValueError, "ambiguous"),
        ({"deny": np.arange(700) % 2}, ValueError, "deny holds .*ambiguous"),
        ({"deny": [3, 700]}, ValueError, "deny has id 700, outside"),
        ({"deny": np.arange(600, 701)}, ValueError, "deny has id 700, outside"),
        ({"allow": np.full(690, 255, np.uint8)}, ValueError, "ambiguous"),
        ({"bitmask": np.arange(700, dtype=np.int32) % 2 * 255}, ValueError, "not a bit"),
        ({"deny": [-1]}, ValueError, "deny has id -1, outside"),
        ({"deny": range(700)}, ValueError, "No token is left"),
        ({"deny": 5}, TypeError, "deny must be ids"),
        ({"bitmask": np.ones(700, np.int32)}, ValueError, "not a bit"),
        ({"allow": [True, False]}, ValueError, "2 booleans"),
        ({"allow": [1.5]}, TypeError, "integers"),
        ({"allow": 5}, TypeError, "ids, a range"),
        ({"bitmask": np.zeros(22, np.int32)}, ValueError, "No token is left"),
        ({"bitmask": []}, ValueError, "No token is left"),
        ({"bitmask": np.ones(88, np.uint8)}, TypeError, "32-bit"),
        ({"bitmask": [2**40]}, ValueError, "32-bit"),
        ({"bitmask": np.ones((2, 22), np.int32)}, ValueError, "single row"),
    ],
)
def test_bad_masks(make, mask, error, message):
    with pytest.raises(error, match=message):
        make().sample(ROW, **mask)


def test_ids_past_the_vocabulary_or_the_row(make):
    assert make(vocab_size=2, logit_bias={2: 99}, temperature=0).sample([1, 0, 9], allow=[0, 2]) == 0
    with pytest.raises(ValueError, match="logit_bias has id 3, outside"):
        make(logit_bias={3: 0}).sample([1, 0, 9])
    chain = make(repeat_penalty=9, dry_multiplier=9, no_repeat_ngram_size=2, bad_words_ids=[[2**31 - 1]])
    chain.accept_prompt([3, 2**31 - 1] * 5)
    assert chain.filter([1, 0, 9]).tolist() == [-8, -9, 0]


@pytest.mark.parametrize("ids", [-1, [1, -1], 2**31, [1.5], "text", [[1, 2], [3, 4]], True])
def test_bad_history_ids(make, ids):
    chain = make()
    with pytest.raises((TypeError, ValueError), match="accept"):
        chain.accept(ids)
    assert chain.history == []


def test_only_the_logits_go_by_position(make):
    chain = make(temperature=0)
    for second in ([1, 2], None):
        with pytest.raises(TypeError, match="by position"):
            chain.sample(ROW, second)
    assert chain.history == [] and chain.sample(logits=ROW) == ROW.argmax()
