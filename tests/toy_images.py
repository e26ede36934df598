"""Small models for the tasks on images, with random weights."""

import numpy as np
import torch
import transformers as hf
from PIL import Image
from torch import nn
from toy_networks import ENCODER_DECODER, SIZE

PETS = {"id2label": {0: "cat", 1: "dog", 2: "fish"}}
TOWER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = {**TOWER, "image_size": 32, "patch_size": 8}


def photo(seed=0, size=(60, 40)):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BILINEAR)


def as_tensor(image):
    return torch.tensor(np.asarray(image) / 255).permute(2, 0, 1).float()


def detr(kind=hf.DetrForObjectDetection, config=hf.DetrConfig):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 24], "depths": [1, 1], "layer_type": "basic"}
    backbone = hf.ResNetConfig(**sizes, out_indices=[1, 2])
    return kind(
        config(backbone_config=backbone, d_model=16, num_queries=16, init_std=0.3, **ENCODER_DECODER, **PETS)
    ).eval()


def segformer():
    sizes = {"depths": [1, 1], "sr_ratios": [2, 1], "hidden_sizes": [8, 16], "num_attention_heads": [1, 1]}
    config = hf.SegformerConfig(**sizes, **PETS, num_encoder_blocks=2, decoder_hidden_size=12, initializer_range=0.5)
    return hf.SegformerForSemanticSegmentation(config).eval()


def clip(kind="CLIP"):
    text = {**SIZE, **TOWER, "eos_token_id": 3, "bos_token_id": 2, "max_position_embeddings": 64}
    config = getattr(hf, f"{kind}Config")(text_config=text, vision_config=PATCHES)
    model = getattr(hf, f"{kind}Model")(config).eval()
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    return model, processor


class UNet(nn.Module):
    def __init__(self, classes, last=None):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 8, 3, padding=1), nn.ReLU())
        self.up = nn.Sequential(nn.Conv2d(12, 4, 3, padding=1), nn.Tanh(), nn.Conv2d(4, classes, 1, bias=False))
        self.last = last or nn.Identity()

    def head(self, fine, coarse):
        return self.up(torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2)], 1))

    def forward(self, x):
        fine = self.down(x)
        return self.last(self.head(fine, self.middle(fine)))
