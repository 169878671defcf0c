"""Writes a Llama of two random layers with a long context, and a tokenizer of as many made-up words as asked.

    random_shallow.py VOCABULARY_SIZE FOLDER
"""

import itertools
import string
import sys

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

END = "<|end|>"


def tokenizer_of(size: int) -> PreTrainedTokenizerFast:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    spellings = (itertools.product(string.ascii_lowercase, repeat=length) for length in itertools.count(2))
    words = ["".join(word) for word in itertools.islice(itertools.chain.from_iterable(spellings), size - 257)]
    vocabulary = {token: index for index, token in enumerate([END, *alphabet, *words])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [(word[:-1], word[-1]) for word in words]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END)


def main(size: int, folder: str) -> None:
    config = LlamaConfig(
        vocab_size=size,
        hidden_size=960,
        intermediate_size=2560,
        num_hidden_layers=2,
        num_attention_heads=15,
        num_key_value_heads=5,
        max_position_embeddings=32_768,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer_of(size).save_pretrained(folder)


main(int(sys.argv[1]), sys.argv[2])
