"""Writes random weights in the shape of Whisper large-v3-turbo, in transformers' layout, with a made-up vocabulary.

Each of the decoder's positions holds the embedding of the token that is to follow, and outweighs the layers. So the model
says the same 100 words with confidence whatever it hears, and every library has the same work.
"""

import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import LANGUAGES

TEXT_TOKENS, WORDS = 50_257, 100
CONTROLS = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe", "startoflm", "startofprev"]
IDS = {name: TEXT_TOKENS + index for index, name in enumerate([*CONTROLS, "nospeech", "notimestamps"])}
FIRST_TIMESTAMP = IDS["notimestamps"] + 1
ENDS = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], IDS["endoftext"])
START = {"decoder_start_token_id": IDS["startoftranscript"]}


def tokenizer() -> Tokenizer:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = [*alphabet, *(f"Ġ{index:x}" for index in range(TEXT_TOKENS - len(alphabet)))]
    made = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    made.add_special_tokens([f"<|{name}|>" for name in IDS])
    return made


def model() -> WhisperForConditionalGeneration:
    torch.manual_seed(0)
    config = WhisperConfig(
        vocab_size=FIRST_TIMESTAMP + 1501,
        num_mel_bins=128,
        d_model=1280,
        encoder_layers=32,
        decoder_layers=4,
        **{f"{part}_attention_heads": 20 for part in ("encoder", "decoder")},
        **{f"{part}_ffn_dim": 5120 for part in ("encoder", "decoder")},
        **ENDS,
        **START,
    )
    made = WhisperForConditionalGeneration(config).half().requires_grad_(False)
    words = torch.randint(256, TEXT_TOKENS, [WORDS]).tolist()
    script = [IDS["en"], IDS["transcribe"], FIRST_TIMESTAMP, *words, FIRST_TIMESTAMP + 1450, IDS["endoftext"]]
    decoder = made.model.decoder
    # The token that ends a text also pads, and so starts as zeros.
    decoder.embed_tokens.weight.normal_(std=0.02)
    decoder.embed_positions.weight[: len(script)] = 1000 * decoder.embed_tokens.weight[script]
    made.generation_config = GenerationConfig(
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": IDS[code] for code in LANGUAGES},
        task_to_id={task: IDS[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=IDS["notimestamps"],
        max_initial_timestamp_index=50,
        max_length=448,
        **ENDS,
        **START,
    )
    return made


if __name__ == "__main__":
    model().save_pretrained(sys.argv[1])
    tokenizer().save(str(Path(sys.argv[1]) / "tokenizer.json"))
