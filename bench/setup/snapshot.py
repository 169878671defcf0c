"""Downloads a model's configs, tokenizer and weights, and prints their folder."""

import sys

from huggingface_hub import snapshot_download

print(snapshot_download(sys.argv[1], allow_patterns=["*.json", "*.safetensors", "merges.txt"], ignore_patterns=["*/*"]))
