"""For each folder, writes the logits that mlx-lm gives in float32 for the tokens, to mlx-lm.f32 in that folder.

Prints the error for each folder that it cannot open, as a JSON object.
"""

import json
import sys
from pathlib import Path

import mlx.core as mx
import numpy as np
from mlx_lm.utils import load_model


def main(tokens: list[int], folders: list[str]) -> None:
    errors = {}
    for folder in folders:
        try:
            model, _ = load_model(Path(folder))
            model.set_dtype(mx.float32)
            np.array(model(mx.array([tokens]))[0]).tofile(Path(folder) / "mlx-lm.f32")
        except Exception as error:
            errors[folder] = str(error)[:300]
    print(json.dumps(errors))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
