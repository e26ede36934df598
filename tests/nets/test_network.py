import numpy as np
import pytest
import torch
from networks import cnn, to_tensor
from PIL import Image

import naze


def test_pixels_are_what_the_preprocessing_gives():
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8))
    assert torch.equal(naze.Network(cnn(), to_tensor).pixels(photo), torch.as_tensor(to_tensor(photo)))
    with pytest.raises(naze.ArgumentError, match="preprocess="):
        naze.Network(cnn()).pixels(photo)
