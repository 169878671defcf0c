"""What the tables of tiny checkpoints are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Config = dict[str, Any]
Tensors = dict[str, torch.Tensor]

VOCAB_SIZE = 301
EOS_ID = 295
POSITIONS = [0, 1, 2, 15, 16, 31, 63, 64, 100, 127, 128, 149]
WINDOWED_POSITIONS = [0, 15, 16, 17, 64, 127, 128, 143, 144, 200, 256, 299]
QUERIES_AND_KEYS = ("q_proj.weight", "k_proj.weight", "q_norm.weight", "k_norm.weight")
# Gains for quantized models, as peaked attention multiplies the error of int8 inputs.
CALM = dict.fromkeys(QUERIES_AND_KEYS, 1.0)


@dataclass
class Case:
    config: Config
    # The case whose weights it uses.
    base: str | None = None
    # Changes to the config that a faulty reader might make. Each must show in the logits.
    mistakes: list[Config] = field(default_factory=list)
    # Factors for the random weights whose names end so.
    gains: dict[str, float] = field(default_factory=dict)
    # Whether it chooses experts or keys. Its input then avoids near ties.
    chooses: bool = False
    # Arguments of save_pretrained.
    saving: Config = field(default_factory=dict)
    # Turns what save_pretrained wrote into what the family's makers publish.
    publish: Callable[[Tensors], Tensors] | None = None
    # Arguments of mlx_lm.convert, for each time that it runs. The reference is then mlx-lm.
    conversions: list[Config] = field(default_factory=list)

    @property
    def positions(self) -> list[int]:
        window = self.config.get("text_config", self.config).get("sliding_window")
        return WINDOWED_POSITIONS if window and window < WINDOWED_POSITIONS[-1] else POSITIONS


def merged(config: Config, change: Config) -> Config:
    """Like `|`, through nested dictionaries."""
    nested = {
        key: merged(config[key], value)
        for key, value in change.items()
        if isinstance(value, dict) and isinstance(config.get(key), dict)
    }
    return config | change | nested


def without(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}
