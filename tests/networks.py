"""Small networks with random weights, and the pretrained ones that some tests need."""

import os
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import naze


class Block(nn.Module):
    """In place, functional and reused activations, with a residual."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.norm(self.b(self.relu(self.a(x))))
        out += x
        return self.relu(out)


def cnn(block=True):
    torch.manual_seed(0)
    middle = Block() if block else nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU())
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 4)]
    return nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.AvgPool2d(2), middle, *head).eval()


def images(n=2, seed=1):
    return torch.randn(n, 3, 16, 24, generator=torch.Generator().manual_seed(seed))


def to_tensor(photo):
    return torch.tensor(np.asarray(photo.resize((24, 16))) / 255).float().permute(2, 0, 1)


VOCABULARY = "[PAD] [UNK] [CLS] [SEP] [MASK] the film was good bad un ##believ ##able , . not 映 画"


def bert(attention="sdpa"):
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = BertConfig(
        vocab_size=32, max_position_embeddings=24, initializer_range=0.3, attn_implementation=attention, **sizes
    )
    tokenizer = BertTokenizer(vocab={word: i for i, word in enumerate(VOCABULARY.split())})
    return naze.Network(BertForSequenceClassification(config).eval(), tokenizer=tokenizer, labels=["no", "yes"])


@cache
def pretrained(name):
    try:
        return naze.load_model(name)
    except naze.FileError as error:
        if "CI" in os.environ:
            raise
        pytest.skip(f"the model hub is out of reach: {error}")
