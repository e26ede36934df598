"""Run the benchmarks, print each row as it comes, and optionally write them into the docs."""

import argparse
import re
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.data import Data
from benchmarks.harness import HEADER

FAMILIES = ["trees", "black_box", "networks", "local", "whole", "checks", "scale", "resources"]
PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def line(cells):
    return "| " + " | ".join(cells) + " |"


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
                print(table[-1], flush=True)
        if options.write and not suite:
            before, after = re.split(rf"(?<=<!-- {family} -->\n).*?(?=<!-- end -->)", PAGE.read_text(), flags=re.S)
            PAGE.write_text(before + "\n".join(table) + "\n" + after)


if __name__ == "__main__":  # Dask's workers import this module
    main()
