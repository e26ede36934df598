"""Run the benchmarks, print each row as it comes, and optionally write them into the docs."""

import argparse
import re
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.data import Data
from benchmarks.harness import HEADER

FAMILIES = [
    "trees",
    "categories",
    "black_box",
    "wrappers",
    "pipelines",
    "networks",
    "integrated",
    "choices",
    "cite",
    "gpu",
    "local",
    "whole",
    "unseen",
    "counterfactuals",
    "checks",
    "debugging",
    "coverage",
    "leaks",
    "marks",
    "reports",
    "verdicts",
    "sweep",
    "scale",
    "resources",
]
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def line(cells):
    return "| " + " | ".join(cells) + " |"


def draw():
    """Every ratio of times on the page, as a row of dots for each section."""
    from matplotlib.figure import Figure

    timed = re.compile(r"^\| .+? \| [^|]+ m?s[^|]* \| [^|]+, [^|]+ m?s \| \*\*([\d.,]+)×", re.M)
    sections = {
        section.partition("\n")[0]: [float(ratio.replace(",", "")) for ratio in found]
        for section in PAGE.read_text().split("\n## ")
        if (found := timed.findall(section))
    }
    ax = Figure((8, 0.8 + 0.3 * len(sections)), layout="constrained").subplots()
    for place, ratios in enumerate(sections.values()):
        colours = ["#0072B2" if ratio >= 1 else "#D55E00" for ratio in ratios]
        ax.scatter(ratios, [place] * len(ratios), color=colours, alpha=0.6, linewidths=0)
    ax.axvline(1, color="grey", linewidth=0.8)
    ax.set_yticks(range(len(sections)), sections)
    ax.set(xscale="log", xlabel="The peer's time over naze's, for each job", ylim=(len(sections) - 0.4, -0.6))
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.figure.savefig(PAGE.parent / "images" / "speed.png", dpi=100)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"families ({', '.join(FAMILIES)}), or suites such as trees.cover")
    parser.add_argument("--data", type=Path, help="a folder of real data sets; docs/benchmarks.md lists them")
    parser.add_argument("--write", action="store_true", help="replace each whole family's table in the docs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.only or FAMILIES:
        family, _, suite = name.partition(".")
        module = import_module(f"benchmarks.{family}")
        table = [line(HEADER), line(["---"] * len(HEADER))]
        print("", name, *table, sep="\n")
        for run in [getattr(module, suite)] if suite else module.SUITES:
            for row in run(Data(options.data, options.write)):
                table.append(line(row.cells()))
                print(table[-1], row.aims(), flush=True)
        if options.write and not suite and module.SUITES:  # without a GPU, its table stays
            before, start, rest = PAGE.read_text().partition(f"<!-- {family} -->\n")
            PAGE.write_text(before + start + "\n".join(table) + "\n" + rest[rest.index("<!-- end -->") :])
            draw()


if __name__ == "__main__":  # Dask's workers import this module
    main()
