"""Every measure of one model in mlx-lm, as ours-gpu.mjs takes them. The job is its one argument, as JSON."""

import json
import os
import random
import sys
import time
from pathlib import Path
from typing import Any

# Without this, mlx-lm's batches end in an error on CUDA.
os.environ.setdefault("MLX_ENABLE_CACHE_THRASHING_CHECK", "0")

import mlx.core as mx
from mlx_lm.generate import BatchGenerator, generate_step
from mlx_lm.sample_utils import make_sampler
from mlx_lm.utils import load_model


def token_times(model: Any, prompts: list[list[int]], count: int, sampling: dict[str, float] | None) -> list[float]:
    sampler = sampling and make_sampler(sampling["temperature"], sampling["topP"], top_k=int(sampling["topK"]))
    if len(prompts) == 1:
        return [time.perf_counter() for _ in generate_step(mx.array(prompts[0]), model, max_tokens=count, sampler=sampler)]
    generator = BatchGenerator(model, max_tokens=count, sampler=sampler, prefill_batch_size=len(prompts))
    generator.insert(prompts)
    times = [time.perf_counter() for _ in iter(generator.next_generated, [])]
    generator.close()
    return times


def measure(model: Any, vocab: int, work: dict[str, Any]) -> float:
    prompts = [random.choices(range(vocab), k=work["promptTokens"]) for _ in range(work["requests"])]
    mx.synchronize()
    start = time.perf_counter()
    times = token_times(model, prompts, work["decodeTokens"] + 1, work.get("sampling"))
    if not work["decodeTokens"]:
        return float(work["promptTokens"] / (times[0] - start))
    return float(work["requests"] * work["decodeTokens"] / (times[-1] - times[0]))


def main(job: dict[str, Any]) -> None:
    started = time.perf_counter()
    model, config = load_model(Path(job["source"]))
    loaded = time.perf_counter()
    token_times(model, [list(range(64))], 2, None)
    first_reply = time.perf_counter() - loaded
    samples = [[measure(model, config["vocab_size"], work) for _ in range(job["runs"] + 1)][1:] for work in job["works"]]
    card = mx.device_info().get("device_name")
    print(json.dumps({"load": loaded - started, "firstReply": first_reply, "samples": samples, "card": card}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
