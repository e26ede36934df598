"""What the attribution of a text says and shows."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_networks import TEXT, bert, bert_tokenizer

import naze

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")


def counting(texts):
    return [3.0 * text.count("good") - text.count("dull") + 0.5 for text in texts]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Smith met Mr. Lee.", "Fine."],
        ["I saw Joe.", "He was OK.", "So was I.", "Prof. J. K. Ito said no."],
        ["Pick one, e.g. Oslo vs. St. Louis.", "It was 20°C.", "We left the USA.", "Done."],
        ["業績は改善。", "受注は厳しい。"],
    ],
)
def test_a_title_or_an_initial_ends_no_sentence(sentences):
    why = naze.occlusion(counting, " ".join(sentences), groups="sentences")
    assert list(why[0].feature_names) == sentences


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 899), st.integers(0, 899))
def test_a_long_text_is_drawn_around_its_strongest_words(first, second):
    words = ["so"] * 900
    words[second], words[first] = "dull", "good"
    ax = naze.occlusion(counting, " ".join(words)).plot()
    drawn = [each.get_text() for each in ax.texts]
    assert set(drawn) == {*words, "…"}
    assert 350 < len(ax.patches) <= 400
    assert f"{len(ax.patches)} of 900 words" in ax.get_title("left")


def test_a_score_is_given_in_the_heading():
    why = naze.shap(counting, "good but dull")
    assert why.plot().get_title("left") == "output: 2.5"
    assert "<b>output: 2.5</b>" in why.to_html()


def test_a_waterfall_of_words_runs_from_the_base_to_the_prediction():
    ax = naze.plots.waterfall(naze.shap(counting, "good but dull"), max_features=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["good", "dull", "1 more"]
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(-0.5, 3), (0.5, -1), (0.5, 0)], atol=1e-9)
    with pytest.raises(naze.ArgumentError, match="do not add up"):
        naze.plots.waterfall(naze.occlusion(counting, "good but dull"))


def test_a_summary_names_the_unit_and_calls_no_gradient_exact():
    network = naze.Network(bert(num_labels=3), tokenizer=bert_tokenizer())
    for method in (naze.lrp, naze.saliency, naze.grad_cam):
        why = method(network, TEXT)
        assert "exact" not in repr(why)
        assert f"): logit {why.prediction[0]:.3g}" in repr(why)
    assert ", exact" in repr(naze.occlusion(network, TEXT))
    why = naze.integrated_gradients(network, TEXT)
    assert f"from {why.base_values[0]:.3g} at the baseline" in repr(why)


@pytest.mark.parametrize("method", [naze.occlusion, naze.shap, naze.lime, naze.lrp, naze.integrated_gradients])
def test_a_japanese_summary_leaves_only_names_in_english(method):
    why = method(naze.Network(bert(), tokenizer=bert_tokenizer()), ["。 、", "、"])
    with naze.language("ja"):
        said = re.sub(r"\de[-+]\d", "", repr(why))  # a tiny value has an exponent
    assert not re.findall("[a-z]+", said.replace(why.method, "").replace("'baseline mask'", ""))


def test_an_output_named_as_its_unit_is_named_once():
    network = naze.Network(bert(num_labels=1), tokenizer=bert_tokenizer(), labels=["score"])
    why = naze.shap(network, "the soup")
    assert naze.plots.waterfall(why).get_xlabel() == "Score"
    assert "\n  score " in repr(why)
