"""Embeddings of texts and photos, and zero-shot labels of photos."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from numpy.testing import assert_allclose
from torch.nn.functional import cosine_similarity
from toy_images import PATCHES, clip, photo
from toy_networks import SIZE, TEXT, bert_tokenizer, without_each_word

import naze
from naze.targets import Similarity, ZeroShot

OTHER = "this example is cooking"
GRID = {"segments": "grid", "n_segments": 4}
POOLINGS = {
    "mean": lambda output: output.last_hidden_state.mean(1),
    "cls": lambda output: output.last_hidden_state[:, 0],
    "max": lambda output: output.last_hidden_state.amax(1),
    "last": lambda output: output.last_hidden_state[:, -1],
    "pooler": lambda output: output.pooler_output,
}


def encoder():
    return hf.BertModel(hf.BertConfig(**SIZE, intermediate_size=16)).eval()


def likeness(model, pooling):
    def embed(text):
        return POOLINGS[pooling](model(**bert_tokenizer()(text, return_tensors="pt")))

    return lambda text: cosine_similarity(embed(text), embed(OTHER)).item()


def saved(folder, steps=("Transformer", "Pooling")):
    encoder().save_pretrained(folder)
    bert_tokenizer().save_pretrained(folder)
    kinds = [f"sentence_transformers.models.{step}" for step in steps]
    modules = [{"idx": j, "name": str(j), "path": "pool" if j else "", "type": kind} for j, kind in enumerate(kinds)]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "pool").mkdir()
    config = {"word_embedding_dimension": 16, "pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False}
    (folder / "pool/config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_words_are_occluded_under_the_pooling_given(pooling):
    model = encoder()
    why = naze.occlusion(model, TEXT, tokenizer=bert_tokenizer(), target=Similarity(OTHER, pooling=pooling))
    assert_allclose(why.values[0], without_each_word(likeness(model, pooling)), atol=1e-5)
    assert OTHER in why[0].label()


def test_both_sides_are_explained_in_one_call():
    net, x = torch.nn.Flatten(), torch.randn(2, 1, 2, 2, requires_grad=True)
    (right,) = torch.autograd.grad(cosine_similarity(*net(x).split(1)), x)
    x = x.detach()
    why = naze.grad_x_input(net, x, target=[Similarity(x[1]), Similarity(x[0])])
    assert_allclose(why.values, x * right, atol=1e-6)


def test_pooling_is_never_guessed(tmp_path):
    with pytest.raises(naze.ArgumentError, match="pooling='mean'"):
        naze.occlusion(encoder(), TEXT, tokenizer=bert_tokenizer(), target=Similarity(OTHER))
    with pytest.raises(naze.ArgumentError, match="pooling='mean'"):  # its pooler may never have been trained
        naze.saliency(hf.ViTModel(hf.ViTConfig(**PATCHES)), torch.rand(1, 3, 32, 32), target=Similarity(torch.ones(16)))
    model = hf.AutoModel.from_pretrained(saved(tmp_path, ("Transformer", "Pooling", "Dense")))
    with pytest.raises(naze.UnsupportedModelError, match="SentenceTransformer"):
        naze.occlusion(model, TEXT, target=Similarity(OTHER))


def test_a_pipeline_pools_as_its_files_say(tmp_path):
    pipe = hf.pipeline("feature-extraction", saved(tmp_path), device="cpu")
    why = naze.shap(pipe, TEXT, target=Similarity(OTHER), method="deep")
    assert_allclose(why.base_values + why.values.sum(), likeness(pipe.model, "max")(TEXT), atol=1e-4)
    with pytest.raises(naze.ArgumentError, match="Similarity"):
        naze.shap(pipe, TEXT)


@pytest.mark.parametrize("measure", ["cosine", "dot"])
def test_a_sentence_transformer_keeps_its_own_measure_and_length(tmp_path, measure):
    library = pytest.importorskip("sentence_transformers")
    model = library.SentenceTransformer(saved(tmp_path), device="cpu", similarity_fn_name=measure, truncate_dim=12)

    def score(text):
        return model.similarity(model.encode(text), model.encode(OTHER)).item()

    assert_allclose(
        naze.occlusion(model, TEXT, target=Similarity(OTHER)).values[0], without_each_word(score), atol=1e-4
    )
    model.max_seq_length = 5
    why = naze.grad_x_input(model, TEXT, target=Similarity(OTHER))
    assert_allclose(why.prediction, score(TEXT), atol=1e-4)
    assert why.values[0, :3].all()
    assert not why.values[0, 3:].any()


@pytest.mark.parametrize("pools_prompt", [True, False])
def test_a_sentence_transformer_keeps_its_default_prompt(tmp_path, pools_prompt):
    library = pytest.importorskip("sentence_transformers")
    prompts = {"prompts": {"query": "this is "}, "default_prompt_name": "query"}
    model = library.SentenceTransformer(saved(tmp_path), device="cpu", **prompts)
    model.set_pooling_include_prompt(pools_prompt)

    def score(text):
        return model.similarity(model.encode(text), model.encode(OTHER)).item()

    why = naze.occlusion(model, TEXT, target=Similarity(OTHER))
    assert_allclose(why.values[0], without_each_word(score), atol=1e-4)
    why = naze.integrated_gradients(model, TEXT, target=Similarity(OTHER))
    assert_allclose([why.prediction[0], why.base_values[0]], [score(TEXT), score("[MASK] " * 7)], atol=1e-4)


def test_a_timm_model_is_compared_before_its_classifier():
    model, x = timm.create_model("test_resnet").eval(), torch.randn(2, 3, 64, 64)
    heat = naze.grad_cam(model, x[:1], target=Similarity(x[1]))
    model.reset_classifier(0)
    assert_allclose(heat.prediction, cosine_similarity(*model(x).split(1)).item(), atol=1e-5)
    assert heat.shape == (1, 64, 64)


def test_photos_are_compared_by_a_pipeline_of_dinov2():
    processor = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    model = hf.Dinov2Model(hf.Dinov2Config(**PATCHES, initializer_range=0.5)).eval()
    pipe = hf.pipeline("image-feature-extraction", model, image_processor=processor, device="cpu")
    right = cosine_similarity(*(pipe(each, pool=True, return_tensors=True) for each in (photo(), photo(1))))
    for why in (
        naze.grad_cam(pipe, photo(), target=Similarity(photo(1))),
        naze.lime(pipe, photo(), target=Similarity(photo(1)), **GRID),
    ):
        assert_allclose(why.prediction, right, atol=1e-5)
        assert why.shape == (1, 40, 60)


def test_clip_compares_a_photo_with_a_text_either_way():
    (model, processor), tokenizer = clip(), bert_tokenizer(model_input_names=["input_ids", "attention_mask"])
    output = model(**processor(photo(), return_tensors="pt"), **tokenizer(TEXT, return_tensors="pt"))
    right = cosine_similarity(output.image_embeds, output.text_embeds).item()
    network = naze.Network(model, preprocess=processor, tokenizer=tokenizer)
    for method in (naze.grad_cam, naze.occlusion):
        assert_allclose(method(network, photo(), target=Similarity(TEXT)).prediction, right, atol=1e-5)
    for method in (naze.grad_x_input, naze.occlusion):
        why = method(network, TEXT, target=Similarity(photo()))
        assert_allclose(why.prediction, right, atol=1e-5)
        assert why.values.all()


@pytest.mark.parametrize("kind", ["CLIP", "Siglip"])
def test_zero_shot_labels_of_a_photo_have_their_pipelines_scores(kind):
    (model, processor), tokenizer = clip(kind), bert_tokenizer(model_input_names=["input_ids", "attention_mask"])
    labels = ["sport", "cold soup", "cooking"]
    parts = {"image_processor": processor, "tokenizer": tokenizer, "device": "cpu"}
    pipe = hf.pipeline("zero-shot-image-classification", model, candidate_labels=labels, **parts)
    answer = pipe(photo(), candidate_labels=labels)
    why = naze.shap(pipe, photo(), scale="probability", **GRID)[0]
    assert why.output_names == (answer[0]["label"],)
    assert_allclose(why.base_values + why.diagnostics["weights"].sum(), answer[0]["score"], atol=1e-4)
    network = naze.Network(model, preprocess=processor, tokenizer=tokenizer)
    heat = naze.grad_cam(network, photo(), target=ZeroShot(labels, answer[2]["label"]))
    assert_allclose(heat.diagnostics["probability"], answer[2]["score"], atol=1e-4)


def test_an_embedding_serves_as_the_other():
    net, x, other = torch.nn.Flatten(), torch.randn(1, 1, 2, 2), np.array([1.0, 0, 0, 0])
    assert_allclose(naze.saliency(net, x, target=Similarity(other)).prediction, x[0, 0, 0, 0] / x.norm(), atol=1e-6)
    with pytest.raises(naze.ArgumentError, match="4 numbers"):
        naze.saliency(net, x, target=Similarity(other[:3]))
    with pytest.raises(naze.ArgumentError, match="a Similarity for each"):
        Similarity(["one", "two"])


def test_a_signal_is_not_taken_for_an_embedding():
    narrow, wide = (torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, width)) for width in (4, 6))
    x = torch.randn(2, 1, 6)
    for net, target in [
        (narrow, Similarity(x[1])),
        (wide, Similarity(x[1], is_embedding=False)),
        (wide, Similarity(wide(x[1:]), is_embedding=True)),
    ]:
        right = cosine_similarity(*net(x).split(1)).item()
        assert_allclose(naze.saliency(net, x[:1], target=target).prediction, right, atol=1e-6)
    with pytest.raises(naze.ArgumentError, match="Say which"):
        naze.saliency(wide, x[:1], target=Similarity(x[1]))


def test_a_folder_that_is_saved_again_gives_its_new_pooling(tmp_path):
    folder = saved(tmp_path)
    for pooling in ("max", "mean"):
        (tmp_path / "pool/config.json").write_text(json.dumps({"pooling_mode": pooling}))
        model = hf.AutoModel.from_pretrained(folder)
        why = naze.saliency(model, TEXT, target=Similarity(OTHER))
        assert_allclose(why.prediction, likeness(model, pooling)(TEXT), atol=1e-5)
