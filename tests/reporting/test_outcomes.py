"""What a report says of how well a model of texts does, where it is no plain classifier."""

import copy
import html
import re

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from toy_networks import bert, bert_tokenizer, logits
from toy_texts import answering, causal, zero_shot

import naze
from naze.problem import Problem
from naze.reporting.record import record

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")

TEXTS = ["the soup was cold", "this is sport", "cooking is unusual", "the example", "cold soup", "this was cooking"]
PAIRS = [("was this cold", text) for text in TEXTS]


@pytest.fixture
def said(tmp_path):
    def of(model, data, y):
        page = naze.report(model, data, y, path=tmp_path / "r.html").read_text()
        return html.unescape(re.sub(r"(?s)<(style|script|svg).*?</\1>|<[^>]+>", " ", page))

    return of


@pytest.mark.parametrize("kind", ["bare", "pipeline", "quantity"])
def test_one_score_is_judged_by_its_order(said, kind):
    module, tokenizer = bert(num_labels=1), bert_tokenizer()
    scores = np.array([logits(module, tokenizer, *pair)[0] for pair in PAIRS])
    ranks = scores.argsort().argsort()
    model = naze.Network(module, tokenizer=tokenizer, link="identity" if kind == "quantity" else None)
    if kind == "pipeline":
        model = hf.pipeline("text-classification", module, tokenizer=tokenizer, device="cpu")
    y = np.isin(ranks, [2, 4, 5]).astype(int)
    assert roc_auc_score(y, scores) == pytest.approx(8 / 9)
    page = said(model, PAIRS, y)
    assert re.search(r"another (88\.9|89)% of the time \(AUC\)", page)
    assert "It is right for" not in page and "not measured" not in page
    page = said(model, PAIRS, np.array([1, 0, 2, 3, 4, 5])[ranks])
    assert f"orders {14 / 15:.1%} of pairs" in page
    assert ("It is off by" in page) == (kind == "quantity")


def test_a_function_with_one_score_that_ranks_backwards_is_warned_of(said):
    page = said(lambda texts: [-len(text) for text in texts], TEXTS, [len(text) > 12 for text in TEXTS])
    assert "no better than a guess" in page


def test_zero_shot_labels_are_the_candidates(said):
    torch.manual_seed(0)
    pipe = zero_shot(candidate_labels=["sport", "cooking"])
    y = [each["labels"][0] for each in pipe(TEXTS)]
    y[0] = "sport" if y[0] == "cooking" else "cooking"
    assert "It is right for 83.3% of the rows" in said(pipe, TEXTS, y)
    with pytest.raises(naze.DataError, match=r"labels are .*sport.*cooking"):
        said(pipe, TEXTS, ["entailment"] * 6)


def test_answers_are_compared_by_their_words(said):
    model = answering()
    pairs = [("was this cold", word) for word in ("soup", "sport", "cooking", "cold")]  # the only answer there is
    page = said(model, pairs, ["The Soup.", "sport", "home cooking", "warm"])
    assert "the true one for 50.0% of the questions" in page
    assert f"overlap by {(1 + 1 + 2 / 3 + 0) / 4:.1%}" in page
    assert "actually warm" in page


def test_labels_that_cannot_be_compared_are_not_refused(said):
    assert "cannot compare such labels" in said(causal(), TEXTS[:2], ["soup", "sport"])


@pytest.mark.parametrize("kind", ["network", "probabilities"])
@pytest.mark.parametrize("bias", [-9, 9])
def test_a_text_with_no_label_is_wrong_if_the_model_gives_it_one(kind, bias, tmp_path):
    module, tokenizer = bert(problem_type="multi_label_classification", num_labels=3), bert_tokenizer()
    module.classifier.bias.data = torch.tensor([bias, -20.0, -20.0])

    def probabilities(texts):
        return expit([logits(module, tokenizer, text) for text in texts])

    model = naze.Network(module, tokenizer=tokenizer) if kind == "network" else probabilities
    y = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]])
    page = naze.report(model, TEXTS, y, path=tmp_path / "r.html").read_text()
    wrong = re.findall(r'data-wrong="1">\s*<p.*?<b>(\d)</b>', page)
    assert wrong == (["2", "4", "5"] if bias > 0 else ["2"])


@pytest.mark.parametrize("is_network", [True, False])
def test_several_labels_for_one_text_are_judged_label_by_label(said, is_network):
    names = ["food", "heat", "play"]
    module, tokenizer = bert(problem_type="multi_label_classification", num_labels=3), bert_tokenizer()

    def function(texts):
        return np.array([logits(module, tokenizer, text) for text in texts])

    y = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0]])
    scores = function(TEXTS)
    if is_network:
        network, frame = naze.Network(module, tokenizer=tokenizer, labels=names), pd.DataFrame(y, columns=names)
        for others in (["heat", "food", "sport"], ["食事", "暑さ", "遊び"]):
            with pytest.raises(naze.DataError, match="Name them alike"):
                said(network, TEXTS, frame.set_axis(others, axis=1))
        page = said(network, TEXTS, frame.iloc[:, ::-1].rename(columns=str.title))
        assert "actually food, heat" in page and "actually no label" in page
    else:
        page = said(function, TEXTS, y)
    assert f"a true one for {y[range(6), scores.argmax(1)].sum() / 5:.1%}" in page and "would give 80.0%" in page
    assert f"without it {roc_auc_score(y, scores):.1%} of the time" in page


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_networks_hash_follows_its_weights(dtype):
    module, tokenizer = bert().to(dtype), bert_tokenizer()

    def hashed(module):
        return record(Problem(naze.Network(module, tokenizer=tokenizer), TEXTS), 0)["Hash of the model"]

    other = copy.deepcopy(module)
    assert hashed(module).startswith("sha256:") and hashed(other) == hashed(module)
    other.classifier.bias.data[0] += 1
    assert hashed(other) != hashed(module)
