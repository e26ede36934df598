"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import networks
import pytest

import naze
from naze.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
HUB_MODEL = re.compile(r'\b(?:load_model|pipeline|from_pretrained|CrossEncoder)\([^()]*?"([\w-]+/[\w.-]+)"')


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    names = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            for name in HUB_MODEL.findall(code):
                networks.pretrained(name)  # skips the page where the hub is out of reach
            exec(code, names)
        for line in re.findall(r"^naze (.*)", code, re.M) if language == "sh" else ():
            assert app(shlex.split(line), standalone_mode=False) == 0
    for link in re.findall(r"]\(([^)#]+)[^)]*\)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("catch_a_leak", r"fail\s+“final_bill” alone.*: pass"),
        ("catch_a_watermark", r"fail\s+For “three”.*watermark"),
        ("justify_a_decision", r"1\. (debt|late payments).*'stability': pass"),
        ("explain_japanese_text", r"改善 +\+"),
    ],
)
def test_an_example_tells_its_story(name, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(said, capsys.readouterr().out, re.S)


BASE_INSTALL = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in {"torch", "xgboost", "lightgbm", "catboost", "shap", "polars", "dask", "pyspark"}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import naze
assert not {"numba", "matplotlib", "pandas", "sklearn"} & set(sys.modules)
try:
    naze.grad_cam(None, "cat.jpg")
except naze.MissingDependencyError as error:
    print(error)
from naze.cli.main import main
main()
"""


def test_the_demo_needs_no_extra(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", BASE_INSTALL, "demo"], cwd=tmp_path, text=True)
    assert "pip install 'naze[torch]'" in printed
    assert f"naze {naze.__version__}" in (tmp_path / "naze-demo" / "report.html").read_text("utf-8")
