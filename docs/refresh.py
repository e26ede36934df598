"""Run the Python blocks of some pages, and write what they print and draw back into those pages.

    python docs/refresh.py docs/tutorials/*.md

A ``text`` block right after a block of code gets what that code printed. An image right after either gets the figure
that the code drew.
"""

import io
import re
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

CELL = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(?P<output>\n```text\n.*?^```\n)?(?P<image>\n!\[[^\]]*\]\((?P<path>[^)]+)\)\n)?",
    re.M | re.S,
)


def save_figure(path):
    """Photos go as JPEG and charts as PNG of 256 colours, which keeps the repository small."""
    drawn = io.BytesIO()
    plt.gcf().savefig(drawn, dpi=100, bbox_inches="tight")
    image = Image.open(drawn).convert("RGB")
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".png":
        image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)
    else:
        image.save(path, quality=85)


def refresh(page):
    names = {}

    def run(cell):
        with redirect_stdout(io.StringIO()) as printed:
            exec(cell["code"], names)
        if cell["image"]:
            save_figure(page.parent / cell["path"])
        plt.close("all")
        lines = "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())
        output = f"\n```text\n{lines}```\n" if cell["output"] else ""
        return f"```python\n{cell['code']}```\n{output}{cell['image'] or ''}"

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        text = CELL.sub(run, page.read_text("utf-8"))
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
