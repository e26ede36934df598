"""How a transformers pipeline, or a CrossEncoder of sentence-transformers, prepares its texts."""

from typing import Any

from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage

_SHAPING = ("add_special_tokens", "truncation", "max_length")


def is_cross_encoder(model: Any) -> bool:
    return "CrossEncoder" in lineage(model, "sentence_transformers")


def is_around_model(given: Any) -> bool:
    """Whether it takes texts or photos itself, and has the module as its ``model``."""
    return is_cross_encoder(given) or "Pipeline" in lineage(given, "transformers")


def tokenizer_options(given: Any) -> dict[str, Any]:
    """The keywords with which it calls its tokenizer."""
    if is_cross_encoder(given):
        return {"truncation": "longest_first", "max_length": getattr(given, "max_seq_length", None) or given.max_length}
    kinds, own = lineage(given, "transformers"), given._preprocess_params
    if "ZeroShotClassificationPipeline" in kinds:
        return {"truncation": "only_first"}
    if "TokenClassificationPipeline" in kinds:
        return {"truncation": True, **own.get("tokenizer_params", {})}
    if "QuestionAnsweringPipeline" in kinds:
        return answering_windows(given.tokenizer, own)
    options = {name: own[name] for name in _SHAPING if own.get(name) is not None}
    if kinds & {"TextGenerationPipeline", "Text2TextGenerationPipeline"}:
        options["return_token_type_ids"] = False
    if own.get("padding"):  # a length is then one to pad to
        options.setdefault("truncation", False)
    return {**options, **own.get("tokenizer_encode_kwargs", {})}


def answering_windows(tokenizer: Any, own: dict[str, Any]) -> dict[str, Any]:
    """The overlapping windows in which the question-answering pipeline reads a long context."""
    length = own.get("max_seq_len") or min(tokenizer.model_max_length, 384)
    stride = own.get("doc_stride", min(length // 2, 128))
    return {"truncation": "only_second", "max_length": length, "stride": stride, "return_overflowing_tokens": True}


def prefix(pipeline: Any) -> str:
    """What a generating pipeline puts before each text, such as T5's ``"summarize: "``."""
    return (pipeline and (pipeline._preprocess_params.get("prefix") or getattr(pipeline, "prefix", None))) or ""


def default_prompt(given: Any) -> str:
    """What a model of sentence-transformers puts before each text, or before the first of a pair."""
    if not lineage(given, "sentence_transformers"):
        return ""
    return getattr(given, "prompts", {}).get(getattr(given, "default_prompt_name", None)) or ""


def candidate_labels(given: Any) -> list[str] | None:
    """Those with which a zero-shot pipeline was built."""
    labels = getattr(given, "_preprocess_params", {}).get("candidate_labels")
    return None if labels is None else list(map(str, labels))


def has_encoder(module: Any) -> bool:
    return bool(getattr(getattr(module, "config", None), "is_encoder_decoder", False))


def decoder_start(module: Any) -> int:
    for settings in (getattr(module, "generation_config", None), module.config):
        if (token := getattr(settings, "decoder_start_token_id", None)) is not None:
            return int(token)
    raise UnsupportedModelError("The model names no first token for its decoder. Set config.decoder_start_token_id.")


def gives_one_chance(given: Any) -> bool:
    """Whether it reports one probability for a text, however low, as a reranker does."""
    return is_around_model(given) and given.model.config.num_labels == 1
