"""Names that are the same, however they were typed."""

import unicodedata
from typing import Any


def fold(name: Any) -> str:
    """A name without what people vary when they type it: case, width, spacing and quotes."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ")
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split()).strip('"')


def fold_name(name: Any) -> str:
    """Column names are also written as one word or as several."""
    return fold(name).replace(" ", "")
