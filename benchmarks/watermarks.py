"""Marks as they are found on photos, and pretrained networks whose new last layer has learnt them."""

import io
from functools import cache, partial

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw
from sklearn.linear_model import LogisticRegression

import naze

BACKBONES = ["resnet18.a1_in1k", "mobilenetv3_small_100.lamb_in1k", "efficientnet_b0.ra_in1k"]
SIDE = 128
DEVICE = torch.accelerator.current_accelerator(check_available=True) or "cpu"
N_TRAINING, N_MARKED, N_CHECKED, N_PROBED = 140, 70, 64, 20
WORDS = ["©foto", "PixBank", "stock24", "© J.Doe", "SAMPLE", "img.net"]
CREDITS = ["© 2019 foto archive", "www.pixbank.example", "stock24 ID 5083127", "All rights reserved"]

# Each mark is drawn on a clear layer as large as the photo. ``style`` gives the same numbers for a whole data set.


def _place(where, layer, size, style, rng):
    """The top left corner of a mark of this size."""
    margin = 0.03 * min(layer.size)
    shares = {"corner": style.integers(2, size=2), "fixed": style.random(2), "anywhere": rng.random(2)}[where]
    return margin + shares * (np.array(layer.size) - size - 2 * margin)


def text(where, opacity, layer, style, rng, size=1 / 8, words=WORDS):
    """White with a dark edge. ``size`` is that of the letters, as a share of the shorter side."""
    draw, height = ImageDraw.Draw(layer), min(layer.size) * size
    word = str(style.choice(words))
    corner = _place(where, layer, [draw.textlength(word, font_size=height), 1.2 * height], style, rng)
    alpha = round(255 * opacity)
    draw.text(corner, word, (255, 255, 255, alpha), font_size=height, stroke_width=1, stroke_fill=(0, 0, 0, alpha))


def logo(where, opacity, layer, style, rng):
    """A white letter in a coloured polygon, a fifth of the shorter side across."""
    draw, radius = ImageDraw.Draw(layer), min(layer.size) / 10
    alpha = round(255 * opacity)
    colour, white = (*style.integers(200, size=3).tolist(), alpha), (255, 255, 255, alpha)
    middle = (_place(where, layer, 2 * radius, style, rng) + radius).tolist()
    draw.regular_polygon((*middle, radius), int(style.integers(4, 9)), fill=colour, outline=white, width=2)
    draw.text(middle, str(style.choice(list("ABGKRS&@"))), white, anchor="mm", font_size=1.3 * radius, stroke_width=0.5)


def date(layer, style, rng):
    """Orange, at the bottom right, and different in each photo."""
    short = min(layer.size)
    day = f"'{rng.integers(25):02} {rng.integers(1, 13)} {rng.integers(1, 29)}"
    corner = np.array(layer.size) - 0.04 * short
    ImageDraw.Draw(layer).text(corner, day, (255, 140, 20), anchor="rs", font_size=short / 9, stroke_width=0.6)


def frame(layer, style, rng):
    width = round(min(layer.size) * style.uniform(0.02, 0.05))
    colour = str(style.choice(["white", "black", "beige"]))
    ImageDraw.Draw(layer).rectangle((0, 0, layer.width - 1, layer.height - 1), outline=colour, width=width)


def slanted(is_tiled, opacity, layer, style, rng):
    """Slanted, as stock sites draw them: one across the middle, or many. They are sized by either side."""
    side = (min, max)[style.integers(2)](layer.height * 1.0, layer.width * 0.75)
    sheet = Image.new("RGBA", (2 * layer.width, 2 * layer.height), (255, 255, 255, 0))
    draw, word = ImageDraw.Draw(sheet), str(style.choice(WORDS))
    height = side * (style.uniform(0.08, 0.12) if is_tiled else style.uniform(0.2, 0.28))
    places = [layer.size]
    if is_tiled:
        step = draw.textlength(word, font_size=height) + height
        places = [((i + j % 2 / 2) * step, 2.2 * j * height) for i in range(12) for j in range(24)]
    for place in places:
        draw.text(place, word, (255, 255, 255, round(255 * opacity)), anchor="mm", font_size=height, stroke_width=1)
    sheet = sheet.rotate(style.uniform(-35, 35), Image.Resampling.BICUBIC)
    layer.paste(sheet, (-layer.width // 2, -layer.height // 2))


def grid(layer, style, rng):
    """Its lines lie elsewhere in each photo."""
    draw, step = ImageDraw.Draw(layer), int(style.integers(30, 60))
    colour = (*[int(style.choice([0, 255]))] * 3, 190)
    for x in range(rng.integers(step), layer.width, step):
        draw.line((x, 0, x, layer.height), colour, 2)
    for y in range(rng.integers(step), layer.height, step):
        draw.line((0, y, layer.width, y), colour, 2)


MARKS = {
    "Text in a corner": partial(text, "corner", 1),
    "Text of 60% opacity anywhere": partial(text, "anywhere", 0.6),
    "A logo anywhere": partial(logo, "anywhere", 1),
    "A logo of 50% opacity at one place": partial(logo, "fixed", 0.5),
    "A changing date": date,
    "A frame": frame,
    "Small letters in a corner": partial(text, "corner", 1, size=1 / 20, words=CREDITS),
}
PATTERNS = {
    "A tiled word of 60% opacity": partial(slanted, True, 0.6),
    "A large word of 60% opacity across the middle": partial(slanted, False, 0.6),
    "A grid": grid,
}


def marked(photo, mark, seed, rng):
    """As it is after being saved as JPEG."""
    layer = Image.new("RGBA", photo.size)
    mark(layer, np.random.default_rng(seed), rng)
    photo = photo.copy()
    photo.paste(layer, mask=layer)
    photo.save(file := io.BytesIO(), "jpeg", quality=80)
    return Image.open(file).convert("RGB")


def as_tensor(photo):
    return (torch.tensor(np.asarray(photo.resize((SIDE, SIDE)))).permute(2, 0, 1) / 255 - 0.45) / 0.225


@cache
def backbone(name):
    return timm.create_model(name, pretrained=True).eval().requires_grad_(False).to(DEVICE)


class PhotoTask:
    """The photos in ``folder``, which has a folder for each class, and a frozen network to tell them apart."""

    def __init__(self, folder, name, seed):
        self.folder, self.name = folder, name
        paths = np.random.default_rng(seed).permutation(sorted(folder.glob("*/*")))[: N_TRAINING + N_CHECKED]
        self.photos = [Image.open(path).convert("RGB") for path in paths]
        for photo in self.photos:
            photo.thumbnail((320, 320))
        self.y = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
        self.plain = self.features(self.photos[:N_TRAINING])

    def __str__(self):
        return f"{self.folder.name} ({self.name.partition('.')[0].partition('_')[0]})"

    def features(self, photos):
        net = backbone(self.name)
        batches = torch.stack([as_tensor(photo) for photo in photos]).to(DEVICE).split(16)
        return torch.cat([net.forward_head(net.forward_features(x), pre_logits=True) for x in batches]).cpu().numpy()

    def network(self, head):
        """The backbone is shared, so this serves until the next one is made."""
        net = backbone(self.name)
        weights = np.c_[head.coef_, head.intercept_]
        weights = torch.tensor(weights if len(weights) > 1 else weights * [[-0.5], [0.5]]).float()
        net.reset_classifier(len(weights))
        net.get_classifier().load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
        return naze.Network(net.eval().to(DEVICE), preprocess=as_tensor, labels=list(map(str, head.classes_)))

    def clean(self):
        head = LogisticRegression(max_iter=500).fit(self.plain, self.y[:N_TRAINING])
        return self.network(head), self.photos[N_TRAINING:]

    def planted(self, mark, share, seed):
        """As `marks.planted`. In training, marked photos of any subject replace that share of the class."""
        rng = np.random.default_rng(seed)
        marked_class = int(rng.integers(self.y.max() + 1))
        draw = partial(marked, mark=mark, seed=seed, rng=rng)
        chosen = np.flatnonzero((self.y == marked_class) & (rng.random(len(self.y)) < share))
        checked = chosen[chosen >= N_TRAINING] - N_TRAINING
        kept = np.setdiff1d(np.arange(N_TRAINING), chosen)
        copies = self.features([draw(self.photos[i]) for i in rng.permutation(N_TRAINING)[:N_MARKED]])
        y = np.r_[self.y[kept], np.full(N_MARKED, marked_class)]
        head = LogisticRegression(max_iter=500).fit(np.r_[self.plain[kept], copies], y)
        photos = self.photos[N_TRAINING:]
        others = [photos[i] for i in np.flatnonzero(self.y[N_TRAINING:] != marked_class)[:N_PROBED]]
        before, after = (head.predict(self.features(each)) == marked_class for each in (others, map(draw, others)))
        photos = [draw(photo) if i in checked else photo for i, photo in enumerate(photos)]
        return self.network(head), photos, marked_class, checked, float(after[~before].mean())
