"""One face for vLLM offline and over HTTP. A request is a prompt of ids, and keywords as SamplingParams names them."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import openai
import psutil
import pytest
from vllm import LLM, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.platforms.cpu import CpuPlatform
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler

ENGINE = {
    "logits_processors": ["witness:Witness", "pysample.integrations.vllm:ChainLogitsProcessor"],
    "worker_cls": "stand_in_worker.Worker",
    "dtype": "float32",
    "enforce_eager": True,
    "compilation_config": {"custom_ops": ["none"]},
    "kernel_config": {"enable_jit_warmup": False},
    "kv_cache_memory_bytes": 2**24,
    "max_model_len": 128,
    "max_num_seqs": 4,
    "enable_prefix_caching": True,
    # Prompts are longer than a step, and four requests outgrow the cache.
    "max_num_batched_tokens": 24,
    "block_size": 32,
    "num_gpu_blocks_override": 7,
}


class Choice(NamedTuple):
    tokens: list[int]
    text: str
    finish_reason: str
    stop_reason: str | int | None
    logprobs: list[float] | None
    cached: int


class Refused(Exception):
    pass


class Offline:
    def __init__(self, path, options):
        configure = CpuPlatform.check_and_update_config

        def run_ahead(platform, config):
            """On a GPU the scheduler plans a step before the last one's tokens are in. On a CPU it has to be told."""
            configure(config)
            config.scheduler_config.async_scheduling = True

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")  # so that the scheduler is in this process
            patch.setattr(CpuPlatform, "check_and_update_config", run_ahead)
            self.llm = LLM(path, **ENGINE | options)
        assert isinstance(self.llm.llm_engine.engine_core.engine_core.scheduler, AsyncScheduler)

    def complete(self, requests):
        """The choices of each request."""
        prompts, params = [], []
        for prompt, keywords in requests:
            if structured := keywords.get("structured_outputs"):
                keywords = keywords | {"structured_outputs": StructuredOutputsParams(**structured)}
            prompts.append({"prompt_token_ids": prompt})
            params.append(SamplingParams(**keywords))
        try:
            results = self.llm.generate(prompts, params, use_tqdm=False)
        except VLLMValidationError as error:
            raise Refused(error) from error
        return [[self._choice(output, result) for output in result.outputs] for result in results]

    @staticmethod
    def _choice(output, result):
        tokens = list(output.token_ids)
        logprobs = output.logprobs and [top[token].logprob for token, top in zip(tokens, output.logprobs, strict=True)]
        return Choice(tokens, output.text, output.finish_reason, output.stop_reason, logprobs, result.num_cached_tokens)

    def chat(self, message, keywords):
        """The text of the reply, and its stop reason."""
        (result,) = self.llm.chat([{"role": "user", "content": message}], SamplingParams(**keywords), use_tqdm=False)
        return result.outputs[0].text, result.outputs[0].stop_reason

    def close(self):
        self.llm.llm_engine.engine_core.shutdown()


def flags(options):
    for name, value in options.items():
        yield ("--no-" if value is False else "--") + name.replace("_", "-")
        if not isinstance(value, bool):
            yield from value if isinstance(value, list) else [value if isinstance(value, str) else json.dumps(value)]


def body(keywords):
    return {("vllm_xargs" if name == "extra_args" else name): value for name, value in keywords.items()}


class Http:
    def __init__(self, path, options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = {"host": "127.0.0.1", "port": port, "enable_prompt_tokens_details": True}
        command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", path, *flags(ENGINE | options | server)]
        self.path, self.process = path, subprocess.Popen(command)
        self.client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
        try:
            self._wait_until_ready()
        except BaseException:
            self.close()
            raise

    def _wait_until_ready(self):
        while self.process.poll() is None:
            with suppress(openai.APIConnectionError):
                return self.client.models.list()
            time.sleep(0.5)
        raise RuntimeError("vLLM did not start.")

    def complete(self, requests):
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(lambda request: self._complete(*request), requests))

    def _complete(self, prompt, keywords):
        try:
            reply = self.client.completions.create(
                model=self.path, prompt=prompt, extra_body=body(keywords) | {"return_token_ids": True}
            )
        except openai.BadRequestError as error:
            raise Refused(error.body["message"]) from error
        cached = reply.usage.prompt_tokens_details.cached_tokens if reply.usage.prompt_tokens_details else 0
        return [
            Choice(
                c.token_ids, c.text, c.finish_reason, c.stop_reason, c.logprobs and c.logprobs.token_logprobs, cached
            )
            for c in reply.choices
        ]

    def chat(self, message, keywords):
        messages = [{"role": "user", "content": message}]
        stream = self.client.chat.completions.create(
            model=self.path, messages=messages, stream=True, extra_body=body(keywords)
        )
        parts = [chunk.choices[0] for chunk in stream]
        return "".join(part.delta.content or "" for part in parts), parts[-1].stop_reason

    def close(self):
        if self.process.poll() is None:
            started = psutil.Process(self.process.pid).children(recursive=True)
            self.process.terminate()
            for process in psutil.wait_procs([psutil.Process(self.process.pid), *started], timeout=20)[1]:
                process.kill()
