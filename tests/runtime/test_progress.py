"""Long work says so at its start, also where there is no terminal."""

import pytest

from naze.runtime import progress


def run(monkeypatch, seconds_each, show=None, first=0):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    with progress.Progress(1000, "SHAP", show) as bar:
        now[0] += first
        for _ in range(10):
            now[0] += seconds_each
            bar.advance(1)


@pytest.mark.parametrize(("seconds_each", "said"), [(4.8, "80 minutes"), (36, "10 hours")])
def test_the_time_is_forecast_once(monkeypatch, capsys, seconds_each, said):
    run(monkeypatch, seconds_each)
    assert capsys.readouterr().err == f"naze: SHAP will take about {said}.\n"


def test_short_work_and_a_slow_first_step_are_passed_in_silence(monkeypatch, capsys):
    run(monkeypatch, 0.01, first=30)
    run(monkeypatch, 4.8, show=False)
    assert not capsys.readouterr().err
