"""Networks of unusual shapes and tasks, and their explanations written out."""

import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "soup", "was", "cold", "un", "##usual", "##ly"]
VOCABULARY += ["this", "example", "is", "sport", "cooking", "."]
TEXT = "the soup was unusually cold"  # one word has three pieces, so that samples differ in length
ENCODER_DECODER = {
    f"{side}_{size}": 2 for side in ("encoder", "decoder") for size in ("layers", "attention_heads", "ffn_dim")
}
SIZE = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "pad_token_id": 0,
    "initializer_range": 0.5,
}


class Net(nn.Module):
    """Some layers, and a function that says how they are used."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def cnn(n_outputs, channels=3):
    layers = nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, n_outputs)).eval()


def compiled(module):
    torch.compiler.reset()  # after too many compilations, PyTorch silently stops compiling
    return torch.compile(module, backend="eager")


def scripted(module, example):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch no longer makes TorchScript")
    return torch.jit.trace(module, example)


def bert_tokenizer(**options):
    return hf.BertTokenizer(vocab={word: i for i, word in enumerate(VOCABULARY)}, **options)


def decoder_tokenizer(**options):
    """Like GPT-2's, it adds no special token and has no mask token."""
    core = Tokenizer(models.WordPiece({word: i for i, word in enumerate(VOCABULARY)}, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", eos_token="[PAD]", **options)


def bert(**options):
    return hf.BertForSequenceClassification(hf.BertConfig(**SIZE, intermediate_size=16, **options)).eval()


def logits(model, tokenizer, *texts):
    """The model's own output for one text, or one pair, with no padding."""
    return model(**tokenizer(*texts, return_tensors="pt")).logits[0].detach().numpy()


def without_each_word(score, text=TEXT):
    """Occlusion, written out."""
    words = text.split()
    return [score(text) - score(" ".join(words[:i] + words[i + 1 :])) for i in range(len(words))]


def written_grad_cam(maps, head, target):
    gradient = torch.autograd.grad(head(maps)[0, target], maps)[0]
    weights = gradient.mean(tuple(range(2, maps.ndim)), keepdim=True)
    return (weights * maps).sum(1).relu().detach().numpy()
