"""Compares transcripts. It reads { expected, actual } as JSON, each with an item for every recording, and prints JSON.

    compare_words.py errors   Items are texts. Gives the word error rate after Whisper's English normaliser
    compare_words.py times    Items are lists of timed words. Gives the gaps in start and in end of the words in common
"""

import json
import re
import sys
from difflib import SequenceMatcher
from typing import Any

import jiwer
from whisper.normalizers import EnglishTextNormalizer

Words = list[dict[str, Any]]


def errors(expected: list[str], actual: list[str]) -> float:
    normalize = EnglishTextNormalizer()
    return jiwer.wer([*map(normalize, expected)], [*map(normalize, actual)])


def times(expected: list[Words], actual: list[Words]) -> list[float]:
    gaps = []
    for theirs, ours in zip(expected, actual, strict=True):
        spellings = ([re.sub(r"\W", "", word["text"].lower()) for word in words] for words in (theirs, ours))
        for i, j, count in SequenceMatcher(None, *spellings, autojunk=False).get_matching_blocks():
            pairs = zip(theirs[i : i + count], ours[j : j + count])
            gaps += [round(abs(a[edge] - b[edge]), 3) for a, b in pairs for edge in ("start", "end")]
    return gaps


print(json.dumps({"errors": errors, "times": times}[sys.argv[1]](**json.load(sys.stdin))))
