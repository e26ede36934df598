"""Small models for the tasks on texts, with random weights."""

import transformers as hf
from toy_networks import ENCODER_DECODER, SIZE, VOCABULARY, bert, bert_tokenizer, decoder_tokenizer

import naze

TAGS = ["O", "B-FOOD", "I-FOOD", "B-HEAT", "I-HEAT"]


def named(labels):
    return {"id2label": dict(enumerate(labels)), "label2id": {name: j for j, name in enumerate(labels)}}


def zero_shot(longest=64, device="cpu", **options):
    model, tokenizer = (
        bert(**named(["contradiction", "neutral", "entailment"])),
        bert_tokenizer(model_max_length=longest),
    )
    return hf.pipeline("zero-shot-classification", model, tokenizer=tokenizer, device=device, **options)


def answering(**options):
    model = hf.BertForQuestionAnswering(hf.BertConfig(**SIZE, intermediate_size=16, **options)).eval()
    return naze.Network(model, tokenizer=bert_tokenizer(model_max_length=options.get("max_position_embeddings", 512)))


def tagging(longest=64, device="cpu", **options):
    model = hf.BertForTokenClassification(hf.BertConfig(**SIZE, intermediate_size=16, **named(TAGS))).eval()
    tokenizer = bert_tokenizer(model_max_length=longest)
    return hf.pipeline("token-classification", model, tokenizer=tokenizer, device=device, **options)


def causal():
    return naze.Network(
        hf.GPT2LMHeadModel(hf.GPT2Config(**SIZE)).eval(), tokenizer=decoder_tokenizer(unk_token="[UNK]")
    )


def t5(kind=hf.T5ForConditionalGeneration):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(vocab_size=len(VOCABULARY), eos_token_id=3, decoder_start_token_id=0, **sizes)
    return naze.Network(kind(config).eval(), tokenizer=bert_tokenizer(eos_token="[SEP]"))


def bart(kind=hf.BartForConditionalGeneration):
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 3}
    config = hf.BartConfig(vocab_size=len(VOCABULARY), d_model=16, init_std=0.3, **ids, **ENCODER_DECODER)
    return naze.Network(kind(config).eval(), tokenizer=bert_tokenizer(eos_token="[SEP]"))
