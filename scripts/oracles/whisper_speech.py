"""Writes what the references make of real speech: the LibriVox clips of Debian's pocketsphinx-testdata.

test/fixtures/speech/whisper-tiny.safetensors is from transformers' openai/whisper-tiny, for the first clip:

    mel      float32 [188, 80]   frames 0, 16, ... of the full window
    encoded  float32 [94, 384]   positions 0, 16, ...

test/fixtures/speech/real.json is from the same model, unless a key says otherwise:

    initialPrompt
    clips[]            file, under /usr/share/pocketsphinx/test/data, and the keys of a recording
      transformers     { prompt, tokens, margins, text }: greedy with timestamps, in one window. `tokens` lacks the end
                       token. A margin is the best allowed logit minus the second best, the end token's step included
      transformersEn   the same from openai/whisper-tiny.en
      en               a transcript by openai-whisper with openai/whisper-tiny.en, greedy
    long               every clip in order, each followed by `silenceSamples` zeros, and the keys of a recording
      speech[]         { start, end } in seconds, from Silero's get_speech_timestamps with its defaults
    foreign[]          { voice, text }, spoken by `espeak-ng -v VOICE -s 140 --stdout TEXT` and resampled by ffmpeg
      probability      of the language that openai-whisper detects
      transcribed      its transcript, with no language given
      translated       the same with the task "translate"

A recording has `samples` (a count), `truth` (the words spoken), and these transcripts, all in English and without VAD:

    greedy, words, beam5, prompted   openai-whisper's transcribe(): with its defaults, with word_timestamps (which also
                                     moves the segments' times), with beam_size 5, and with the initial prompt
    fasterWhisper                    int8, greedy

A transcript is { text, language, segments: [{ start, end, text, tokens, temperature, words? }] }, and a word is
{ start, end, text, probability }. Texts keep their leading space. A segment with a temperature above 0 was sampled, so
nothing else can match it.

transformers fills a short window with silent samples. openai-whisper and faster-whisper fill its mel with zeros, which
is not the same, so their tokens can differ from transformers' where a margin is small.
"""

import json
import re
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import whisper
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel
from openai_layout import to_openai
from safetensors.torch import save_file
from silero_vad import get_speech_timestamps, load_silero_vad
from speech_audio import RATE, decode, silence, speak
from transformers import GenerationMixin, WhisperForConditionalGeneration, WhisperProcessor
from transformers.generation import WhisperTimeStampLogitsProcessor

Json = dict[str, Any]

MODEL = "openai/whisper-tiny"
DATA = Path("/usr/share/pocketsphinx/test/data")
OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/speech"
STRIDE = 16
PAUSE = silence(3)  # Puts the end of the first window inside the fourth clip.
INITIAL_PROMPT = "Sense and Sensibility: Mister Dashwood, ill-disposed, cold-hearted."
FOREIGN = {
    "fr": "Bonjour, je voudrais un café, s'il vous plaît. Merci beaucoup.",
    "de": "Guten Morgen. Das Wetter ist heute sehr schön, und wir gehen in den Garten.",
    "es": "Buenos días. Mi casa es muy grande, y tengo dos perros.",
}


class Reference:
    def __init__(self, name: str) -> None:
        self.processor = WhisperProcessor.from_pretrained(name)
        self.model = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        self.openai = to_openai(self.model)

    def mel(self, samples: np.ndarray) -> torch.Tensor:
        return self.processor(samples, sampling_rate=RATE, return_tensors="pt").input_features

    def generate(self, samples: np.ndarray) -> Json:
        """Whisper's own `generate` would go on to a second window, and hide the scores."""
        config = self.model.generation_config
        prompt = [config.decoder_start_token_id]
        if config.is_multilingual:
            prompt += [config.lang_to_id["<|en|>"], config.task_to_id["transcribe"]]
        output = GenerationMixin.generate(
            self.model,
            self.mel(samples),
            decoder_input_ids=torch.tensor([prompt]),
            logits_processor=[WhisperTimeStampLogitsProcessor(config, len(prompt))],
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[0, len(prompt) : -1].tolist()
        margins = [round(-scores[0].topk(2).values.diff().item(), 3) for scores in output.scores]
        text = self.processor.decode(tokens, skip_special_tokens=True)
        return {"prompt": prompt, "tokens": tokens, "margins": margins, "text": text}

    def transcribe(self, samples: np.ndarray, **options: Any) -> Json:
        torch.manual_seed(0)
        result = self.openai.transcribe(samples, fp16=False, **{"language": "en", **options})
        return transcript(result["segments"], result["language"])


def times(span: Json) -> Json:
    return {"start": round(span["start"], 2), "end": round(span["end"], 2)}


def transcript(segments: list[Json], language: str) -> Json:
    kept = [times(segment) | {key: segment[key] for key in ("text", "tokens", "temperature")} for segment in segments]
    for short, segment in zip(kept, segments):
        if words := segment.get("words"):
            short["words"] = [times(w) | {"text": w["word"], "probability": round(w["probability"], 4)} for w in words]
    return {"text": "".join(segment["text"] for segment in kept), "language": language, "segments": kept}


def recording(tiny: Reference, faster: WhisperModel, samples: np.ndarray, truth: str) -> Json:
    segments, _ = faster.transcribe(samples, language="en", beam_size=1)
    return {
        "samples": len(samples),
        "truth": truth,
        "greedy": tiny.transcribe(samples),
        "words": tiny.transcribe(samples, word_timestamps=True),
        "beam5": tiny.transcribe(samples, beam_size=5),
        "prompted": tiny.transcribe(samples, initial_prompt=INITIAL_PROMPT),
        "fasterWhisper": transcript([asdict(segment) for segment in segments], "en"),
    }


def foreign(tiny: Reference, voice: str, text: str) -> Json:
    samples = speak(text, voice)
    _, probabilities = whisper.detect_language(tiny.openai, tiny.mel(samples)[0])
    return {
        "voice": voice,
        "text": text,
        "probability": round(max(probabilities.values()), 4),
        "transcribed": tiny.transcribe(samples, language=None),
        "translated": tiny.transcribe(samples, language=None, task="translate"),
    }


def load_faster_whisper() -> WhisperModel:
    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(folder, quantization="int8", force=True)
        return WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=1)


def main() -> None:
    torch.set_grad_enabled(False)
    tiny, english, faster = Reference(MODEL), Reference(f"{MODEL}.en"), load_faster_whisper()
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (DATA / "librivox/transcription").read_text())
    truths = {f"librivox/{name}.wav": truth for truth, name in lines}
    audio = {file: decode((DATA / file).read_bytes()) for file in truths}

    mel = tiny.mel(next(iter(audio.values())))
    tensors = {"mel": mel[0].T, "encoded": tiny.model.model.encoder(mel).last_hidden_state[0]}
    save_file({key: rows[::STRIDE].contiguous() for key, rows in tensors.items()}, OUTPUT / "whisper-tiny.safetensors")

    clips = [
        {"file": file, "transformers": tiny.generate(samples), "transformersEn": english.generate(samples)}
        | {"en": english.transcribe(samples)}
        | recording(tiny, faster, samples, truths[file])
        for file, samples in audio.items()
    ]
    joined = np.concatenate([part for samples in audio.values() for part in (samples, PAUSE)])
    spans = get_speech_timestamps(torch.from_numpy(joined), load_silero_vad(onnx=True))
    long = {"silenceSamples": len(PAUSE), "speech": [{key: at / RATE for key, at in span.items()} for span in spans]}
    real = {
        "initialPrompt": INITIAL_PROMPT,
        "clips": clips,
        "long": long | recording(tiny, faster, joined, " ".join(truths.values())),
        "foreign": [foreign(tiny, voice, text) for voice, text in FOREIGN.items()],
    }
    (OUTPUT / "real.json").write_text(json.dumps(real, ensure_ascii=False, allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
