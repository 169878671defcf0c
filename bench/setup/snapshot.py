"""Downloads a model's configs, tokenizer and weights, and any further files that are named, and prints their folder."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, list_repo_files

model, *further = sys.argv[1:]
# Not snapshot_download, which lists files by commit: some mirrors list them only by branch.
for name in list_repo_files(model):
    if name in further or ("/" not in name and name.endswith((".json", ".jinja", ".safetensors", "merges.txt"))):
        hf_hub_download(model, name)
print(Path(hf_hub_download(model, "config.json")).parent)
