"""Tiny language models with random weights, and a tokenizer that takes any script."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

NOTES = {
    "hours": "Doors open at nine.",
    "pets": "Dogs are welcome.",
    "price": "入場料は五百円です。",
    "bus": "Take bus 4.",
}
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
_LLAMA = _SIZES | {"num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 400}
KINDS = {
    "llama": _LLAMA,
    "mistral": _LLAMA | {"sliding_window": 12},
    "gemma2": _LLAMA | {"sliding_window": 12},
    "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 400},
    "bloom": {"hidden_size": 16, "n_layer": 2, "n_head": 2},
    "mamba": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 2},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}


@cache
def _vocabulary():
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=["<pad>", "<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator(NOTES.values(), trainer)
    return inner


def tokenizer(template=None):
    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=_vocabulary(), chat_template=template, **special)


def language_model(kind="llama"):
    torch.manual_seed(0)
    tokens = {"vocab_size": len(tokenizer()), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **KINDS[kind], **tokens, initializer_range=0.5, init_std=0.5)
    loader = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    return loader.from_config(config).eval()
