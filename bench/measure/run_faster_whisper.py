"""As ours-speech.mjs, for faster-whisper in int8. With `batched` it uses the batched pipeline, which needs VAD."""

import json
import resource
import sys
import time

# It needs neither, but CTranslate2 may import them where they are installed, which would count as its memory.
sys.modules["torch"] = sys.modules["transformers"] = None
from faster_whisper import BatchedInferencePipeline, WhisperModel

job = json.loads(sys.argv[1])
model = WhisperModel(job["model"], device="cpu", compute_type="int8", cpu_threads=job["threads"])
pipeline = BatchedInferencePipeline(model) if job.get("batched") else model


def transcribe(path: str) -> str:
    options = {"language": "en", "beam_size": job["beams"], "vad_filter": job["vad"], "without_timestamps": False}
    segments, _ = pipeline.transcribe(path, **options)
    return "".join(segment.text for segment in segments)


transcribe(job["warmUp"])
start = time.perf_counter()
texts = [transcribe(path) for path in job["paths"]]
seconds = time.perf_counter() - start
peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"value": seconds, "texts": texts, "peakBytes": peak_bytes}))
