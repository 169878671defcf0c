"""Runs llama.cpp's own converter. LLAMA_CPP names its source, which `npm run bench` keeps in .cache/bench/llama.cpp."""

import json
import os
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "test/fixtures/gguf"
SOURCE = Path(os.environ.get("LLAMA_CPP", ROOT / ".cache/bench/llama.cpp"))
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]

import conversion
import gguf


def converter(folder: Path, file: Path, pre: str, file_type: str = "MOSTLY_F16", **options: Any) -> Any:
    """`pre` names the pre-tokenizer: the converter knows only published ones, by a hash."""
    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    file.parent.mkdir(parents=True, exist_ok=True)
    model_class = conversion.get_model_class(architecture)
    model = model_class(folder, gguf.LlamaFileType[file_type], file, eager=True, model_name=file.stem, **options)
    model.get_vocab_base_pre = lambda _: pre
    return model
