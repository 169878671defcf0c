"""Downloads a model's configs, tokenizer and weights, and any further files that are named, and prints their folder."""

import sys

from huggingface_hub import snapshot_download

model, *further = sys.argv[1:]
if further:
    snapshot_download(model, allow_patterns=further)
print(snapshot_download(model, allow_patterns=["*.json", "*.jinja", "*.safetensors", "merges.txt"], ignore_patterns=["*/*"]))
