"""Lets vLLM's CUDA wheel run on a CPU: attention in plain torch, in place of the C++ that only its CPU build has.

The scheduler, the model runner and the sampler stay vLLM's own, with their kernels in Triton's interpreter.
"""

import functools

import torch
import triton.language
from triton.runtime import interpreter
from vllm import _cpu_ops
from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackendImpl
from vllm.v1.worker.cpu_worker import CPUWorker


def remember(self, layer, key, value, cache, slots):
    """The cache is (block, head, place in the block, key and value)."""
    used = slots >= 0
    block_size = cache.shape[2]
    cache[slots[used] // block_size, :, slots[used] % block_size] = torch.cat([key, value], -1)[: len(slots)][used]


def attention(self, layer, query, key, value, cache, step, output, **_):
    """Causal, with as many key heads as query heads."""
    if step is None:
        return output
    block_size, bounds = cache.shape[2], step.query_start_loc.tolist()
    for request, length in enumerate(step.seq_lens.tolist()):
        new, places = slice(bounds[request], bounds[request + 1]), torch.arange(length)
        keys, values = cache[step.block_table[request, places // block_size], :, places % block_size].chunk(2, -1)
        scores = torch.einsum("qhd,khd->hqk", query[new], keys) * self.scale
        in_the_future = places > places[length - (new.stop - new.start) :, None]
        output[new] = torch.einsum("hqk,khd->qhd", scores.masked_fill(in_the_future, -torch.inf).softmax(-1), values)
    return output


def binary_op(self, left, right, operation, as_shipped=interpreter.InterpreterBuilder.binary_op):
    """The interpreter gives a comparison the type of its operands, and later refuses the result as a mask."""
    result = as_shipped(self, left, right, operation)
    if result.data.dtype == bool:
        result.dtype = triton.language.int1
    return result


class Worker(CPUWorker):
    def __init__(self, *args, **kwargs):
        interpreter.InterpreterBuilder.binary_op = binary_op
        # The interpreter would patch all of Triton's language anew for each call, which takes most of a step.
        interpreter._patch_lang = functools.cache(interpreter._patch_lang)
        interpreter._LangPatchScope.restore = lambda self: None
        CPUAttentionBackendImpl.forward = attention
        CPUAttentionBackendImpl.do_kv_cache_update = remember
        _cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
        torch.ops._C.init_cpu_memory_env = lambda nodes: None
        super().__init__(*args, **kwargs)
        self.vllm_config.instance_id += str(self.rank)  # as if each rank had been started on a host of its own
