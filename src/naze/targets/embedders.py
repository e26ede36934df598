"""How each kind of encoder is called for its embeddings of texts and of photos."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from torch import Tensor

from naze.models import huggingface, text_tasks
from naze.models.pooling import Pooling, pooled
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.network import Network
from naze.models.torch.state import placement
from naze.models.torch.witness import on_photo, on_text
from naze.nets.aims import Scene
from naze.nets.batches import Batch
from naze.nets.photos import Viewer
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import is_tensor, lineage
from naze.runtime.validation import refuse
from naze.targets.places import photo_of

SIGLIP_LENGTH = 64
"""It was trained on texts padded to this length, and its pipeline pads them so."""


class Embedder:
    """A module that returns embeddings, or the states that are pooled into them."""

    def __init__(self, scene: Scene, pooling: Pooling | None) -> None:
        self.scene, self.adapter, self.pooling = scene, scene.adapter, pooling
        self.module = scene.adapter.estimator

    def batch(self) -> Batch:
        """The input explained."""
        return self.scene.batch

    def embed(self, module: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        """(n, width), from the arguments of the module, which may be a faster copy."""
        pick = self.adapter.network.output
        if pick is None and self.pooling is None and hasattr(module, "forward_head"):  # timm's, without its classifier
            return pooled(module.forward_head(module.forward_features(*args, **kwargs), pre_logits=True), None, module)
        output = module(*args, **kwargs)
        return pooled(output if pick is None else pick(output), self.pooling, module, kwargs.get("attention_mask"))

    def _plain(self) -> TorchAdapter:
        """For calls with none of naze's batches or hooks."""
        return self.scene.calling(lambda *args, **kwargs: self.embed(self.module, *args, **kwargs))

    def of_first_input(self) -> Tensor:
        """By the user's own call."""
        found: Tensor = self.scene.inputs.ask(self._plain())
        return found

    def of_text(self, text: str) -> Tensor:
        self._network_for_texts()
        found: Tensor = on_text(self._plain(), text)
        return found

    def of_photo(self, photo: Any) -> Tensor:
        self.adapter.equip_for_photos()
        found: Tensor = on_photo(self._plain(), Viewer(self.adapter.network).open(photo))
        return found

    def of_tensor(self, tensor: Any) -> Tensor:
        return self.embed(self.module, self.adapter.as_input(tensor))

    def compare(self, embeddings: Tensor, other: Tensor) -> Tensor:
        """(n,), from (n, width) and the (1, width) of the other input."""
        return (embeddings * other).sum(1) * embeddings.square().sum(1).rsqrt() / other.square().sum().sqrt()

    def _network_for_texts(self) -> Network:
        if self.adapter.network.tokenizer is None:
            self.adapter.equip(None, huggingface.tokenizer(self.module))
        return self.adapter.network

    def _batch_for(self, part: Any, network: Network) -> Batch:
        """The input explained, as one part of the module takes it."""
        adapter = copy(self.adapter)
        adapter.estimator, adapter.network = part, replace(network, module=part)
        return replace(self.scene, adapter=adapter).batch


class _OfPipeline(Embedder):
    """A feature-extraction pipeline returns the model's states; one for images pools them if it is asked to."""

    def __init__(self, scene: Scene, pooling: Pooling | None) -> None:
        pools = scene.adapter.given._postprocess_params.get("pool")
        super().__init__(scene, pooling or ("pooler" if pools else None))

    def of_first_input(self) -> Tensor:
        scene, pipeline = self.scene, self.adapter.given
        given = scene.inputs.data[0] if scene.inputs.has_words else photo_of(scene.batch)
        outputs: list[Any] = []
        with pipeline.model.register_forward_hook(lambda _, __, output: outputs.append(output)):
            pipeline(given)
        return pooled(outputs[0], self.pooling, self.module)


class _OfSentences(Embedder):
    """A SentenceTransformer, which has its own pooling and its own measure of similarity."""

    def __init__(self, scene: Scene, pooling: Pooling | None) -> None:
        refuse("a SentenceTransformer, which has its own", pooling=pooling)
        super().__init__(scene, None)
        self._transformer = getattr(self.module[0], "auto_model", None)
        if not scene.inputs.has_words or getattr(self._transformer, "main_input_name", None) != "input_ids":
            raise UnsupportedModelError(
                "naze explains a SentenceTransformer that starts with a transformer for texts. For another, pass a "
                "function that encodes its inputs and returns their similarity."
            )
        self._features = {}
        if prompt := text_tasks.default_prompt(self.module):  # which its pooling may leave out
            ids = self.module.tokenizer(prompt)["input_ids"]
            self._features["prompt_length"] = len(ids) - (ids[-1] in self.module.tokenizer.all_special_ids)

    def batch(self) -> Batch:
        options = {"truncation": True, "max_length": self.module.max_seq_length}
        network = replace(self.adapter.network, tokenizer=self.module.tokenizer, tokenizer_options=options)
        return self._batch_for(self._transformer, network)

    def embed(self, module: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        features = {name: value.clone() for name, value in kwargs.items()}  # its pooling may write into the mask
        found: Tensor = module(features | self._features)["sentence_embedding"][:, : module.truncate_dim]
        return found

    def of_text(self, text: str) -> Tensor:
        found: Tensor = self.module.encode([text], convert_to_tensor=True, show_progress_bar=False)
        return found.clone()  # one of inference mode may not meet a gradient

    def of_first_input(self) -> Tensor:
        return self.of_text(self.scene.inputs.data[0])

    def compare(self, embeddings: Tensor, other: Tensor) -> Tensor:
        if self.module.similarity_fn_name == "cosine":
            return super().compare(embeddings, other)
        found: Tensor = self.module.similarity(embeddings, other)[:, 0]
        return found


class DualEmbedder(Embedder):
    """As CLIP: a tower for photos and one for texts."""

    def __init__(self, scene: Scene, pooling: Pooling | None = None) -> None:
        refuse("a model of photos and texts, which has its own", pooling=pooling)
        super().__init__(scene, None)
        self.is_siglip = "siglip" in self.module.config.model_type

    def batch(self) -> Batch:
        if not self.scene.inputs.has_words:
            return self.scene.batch
        if self.is_siglip:
            raise UnsupportedModelError(
                "SigLIP pads its texts, which naze does not. Explain the photo, given the text."
            )
        return self._batch_for(self.module.text_model, self._network_for_texts())

    def embed(self, module: Any, /, *args: Any, **kwargs: Any) -> Tensor:
        tower = module.get_text_features if "input_ids" in kwargs else module.get_image_features
        output = tower(*args, **kwargs)
        found: Tensor = output if is_tensor(output) else output.pooler_output
        return found

    def tokenized(self, texts: list[str]) -> Mapping[str, Tensor]:
        given = self.adapter.given
        tokenizer = given.tokenizer if huggingface.is_pipeline(given) else self._network_for_texts().tokenizer
        siglip = {"padding": "max_length", "max_length": SIGLIP_LENGTH, "truncation": True}
        tokens = tokenizer(texts, return_tensors="pt", **(siglip if self.is_siglip else {"padding": True}))
        found: Mapping[str, Tensor] = tokens.to(placement(self.module)["device"])
        return found

    def of_texts(self, texts: list[str]) -> Tensor:
        return self.embed(self.module, **self.tokenized(texts))

    def of_text(self, text: str) -> Tensor:
        return self.of_texts([text])


def embedder_for(scene: Scene, pooling: Pooling | None) -> Embedder:
    module = scene.adapter.estimator
    if huggingface.is_dual_encoder(module):
        return DualEmbedder(scene, pooling)
    if "SentenceTransformer" in lineage(module, "sentence_transformers"):
        return _OfSentences(scene, pooling)
    return (_OfPipeline if huggingface.is_pipeline(scene.adapter.given) else Embedder)(scene, pooling)
