"""Fixtures that run the command line."""

import sys
import warnings
from types import SimpleNamespace

import pytest
import skops.io

from naze.cli.main import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """The command, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["naze", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return command


@pytest.fixture(scope="session")
def model_file(pipeline, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.skops"
    skops.io.dump(pipeline, path)
    return path
