"""The sources of a language model's answer, against random ablations and a Lasso (the method of ContextCite).

The sources are 16 sentences of a topic in Python's language reference, and the model writes the answers. naze's search
was tuned on other topics. Each side is judged by the fall in a sentence's log-probability without its first source, and
without its first three, as this file's own scorer finds it.
"""

import sys
from pydoc_data.topics import topics
from time import perf_counter

import numpy as np
import torch
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

import naze
from benchmarks.harness import Row, seconds
from naze.data.prompts import prompt_of, sentence_spans
from naze.nets.language.writer import Writer

N_SOURCES, N_ABLATIONS, BATCH = 16, 64, 8
QUESTIONS = [
    ("comparisons", 0, "How are objects compared?"),
    ("function", 0, "What does a function definition do?"),
    ("naming", 0, "What is the scope of a name?"),
    ("debugger", 0, "How is the debugger used?"),
    ("assignment", 0, "How is an object assigned to a target?"),
    ("binary", 0, "What does the multiplication operator yield?"),
    ("strings", 0, "What is a raw string?"),
    ("typesseq", 0, "What are the basic sequence types?"),
    ("typesseq", 1, "What are tuples used for?"),
    ("attribute-access", 0, "When is __getattr__ called?"),
    ("types", 0, "What is the truth value of None?"),
    ("binary", 0, "What happens on division by zero?"),
    ("binary", 1, "What does the addition operator do with sequences?"),
    ("debugger", 1, "What are aliases for?"),
    ("debugger", 2, "What can the .pdbrc file contain?"),
    ("function", 0, "In what order are decorators applied?"),
    ("naming", 0, "When is a name a local variable?"),
    ("naming", 1, "What does the global statement do?"),
    ("strings", 1, "How many digits can an octal escape have?"),
    ("strings", 3, "When are the expressions in an f-string evaluated?"),
    ("types", 1, "What do floating-point numbers represent?"),
    ("types", 2, "What does a slice select?"),
    ("types", 3, "What are the items of a list?"),
    ("types", 4, "How is a user-defined function created?"),
    ("types", 5, "What is a coroutine function?"),
    ("comparisons", 0, "What do comparisons yield?"),
    ("binary", 0, "What does the modulo operator yield?"),
    ("attribute-access", 1, "What does a descriptor do?"),
    ("naming", 0, "What is a free variable?"),
    ("types", 6, "What are a class's attributes?"),
]


def passages(topic, part):
    prose = [each for each in topics[topic].split("\n\n") if each[:1].isalpha() and "::=" not in each]
    paragraphs = [" ".join(each.split()) for each in prose if not each.endswith(("**", "==", "--"))]
    sentences = [text[start:end] for text in paragraphs for _, start, end in sentence_spans(text)]
    short = [each for each in sentences if 30 < len(each) < 120]
    return short[part * N_SOURCES :][:N_SOURCES]


class Scorer:
    """Prompts of like length share a padded batch, and logits are made for the answer alone."""

    def __init__(self, net, question, sources, cited):
        self.net, self.question, self.sources = net, question, np.array(sources)
        encoded = net.tokenizer(cited.answer, return_offsets_mapping=True)
        self.answer = torch.tensor(encoded["input_ids"])
        ends = np.array(encoded["offset_mapping"])[:, 1]
        self.members = ((cited.spans[:, [0]] < ends) & (ends <= cited.spans[:, [1]])).astype(float)

    def _text(self, kept):
        text = "\n\n".join([*self.sources[kept], self.question])
        if self.net.module.config.is_encoder_decoder:
            return text
        messages = [{"role": "user", "content": text}]
        return self.net.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    @torch.no_grad()
    def _batch(self, texts):
        model, answer = self.net.module, self.answer.repeat(len(texts), 1)
        side = "right" if model.config.is_encoder_decoder else "left"
        given = self.net.tokenizer(texts, padding=True, padding_side=side, return_tensors="pt")
        if model.config.is_encoder_decoder:
            logits = model(**given, decoder_input_ids=model.prepare_decoder_input_ids_from_labels(answer)).logits
        else:
            ids = torch.cat([given["input_ids"], answer[:, :-1]], 1)
            mask = torch.cat([given["attention_mask"], torch.ones_like(answer[:, :-1])], 1)
            options = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0), "logits_to_keep": len(self.answer)}
            logits = model(ids, attention_mask=mask, use_cache=False, **options).logits
        return (logits.gather(2, answer[..., None])[..., 0] - logits.logsumexp(2)).double().numpy()

    def __call__(self, masks):
        """(masks, sentences): the log-probability with the sources that each mask keeps."""
        texts = [self._text(kept) for kept in masks]
        order = np.argsort([len(text) for text in texts])
        batches = [self._batch([texts[i] for i in order[at : at + BATCH]]) for at in range(0, len(order), BATCH)]
        return np.concatenate(batches)[np.argsort(order)] @ self.members.T


def by_lasso(score, seed):
    """One set of ablations serves every sentence. The Lasso is fitted to the log-odds per token."""
    masks = np.random.default_rng(seed).random((N_ABLATIONS, len(score.sources))) < 0.5
    found = score(masks).clip(max=-1e-9)
    log_odds = (found - np.log(-np.expm1(found))) / score.members.sum(1)
    scaler = StandardScaler().fit(masks)
    weights = Lasso(0.01).fit(scaler.transform(masks), log_odds).coef_.reshape(-1, masks.shape[1])
    return (weights / scaler.scale_).T


def falls(score, *sides):
    """(sides, top 1 and top 3, sentences)."""
    ranks = np.argsort(np.argsort(-np.array(sides), axis=1, kind="stable"), axis=1).transpose(0, 2, 1)
    masks = np.stack([ranks >= 1, ranks >= 3], axis=1)
    distinct, where = np.unique(masks.reshape(-1, masks.shape[-1]), axis=0, return_inverse=True)
    whole, *others = score([np.ones(masks.shape[-1], bool), *distinct])
    return (whole - np.array(others))[where.reshape(masks.shape[:-1]), np.arange(len(whole))]


def summary(label, times, found):
    """From each answer's two times and its `falls`. The intervals come from resampling the answers."""
    times, totals = np.array(times), np.array([each.sum(2) for each in found])
    mine, peer = times.mean(0)
    ratios = times[:, 1] / times[:, 0]
    ours, theirs = totals[np.random.default_rng(0).integers(len(found), size=(len(found), 2000))].sum(0).swapaxes(0, 1)
    lows, highs = np.quantile(ours / theirs, [0.05, 0.95], axis=0)
    shares = zip((1, 3), np.divide(*totals.sum(0)), lows, highs, strict=True)
    said = [f"top {k}: {share:.0%} of its fall ({low:.0%} to {high:.0%})" for k, share, low, high in shares]
    return Row(
        f"`cite`, {label}, {sum(each.shape[2] for each in found)} sentences of {len(found)} answers",
        seconds(mine),
        f"{N_ABLATIONS} ablations and a Lasso, {seconds(peer)}",
        peer / mine,
        5,
        15,
        "; ".join([*said, f"{ratios.min():.1f}× to {ratios.max():.1f}× by answer"]),
        "95% of its falls",
    )


def progress(times, found):
    """One answer's times and falls, naze's before the peer's."""
    said = [f"top {k}: {ours:.1f} against {theirs:.1f}" for k, ours, theirs in zip((1, 3), *found.sum(2), strict=True)]
    return "; ".join([" against ".join(map(seconds, times)), *said])


def written(net, question, sources):
    prompt = prompt_of(question, sources)
    writer = Writer.of(net, None, prompt, None)
    return writer.write(writer.prompt_tokens(writer.text(prompt.messages))[0], 56)[0].strip()


def race(label, name, questions, request):
    """The time of writing the answer counts for neither side."""
    net, times, found = naze.load_model(name), [], []
    naze.cite(net, "Which is first?", sources=["One.", "Two."], answer="One.")  # imports what it needs
    for seed, (topic, part, question) in enumerate(questions):
        sources, question = passages(topic, part), question + request
        answer = written(net, question, sources)
        start = perf_counter()
        cited = naze.cite(net, question, sources=sources, answer=answer)
        ours = perf_counter() - start
        score = Scorer(net, question, sources, cited)
        start = perf_counter()
        theirs = by_lasso(score, seed)
        times.append((ours, perf_counter() - start))
        found.append(falls(score, cited.values, theirs))
        print(f"{label}, answer {seed + 1} of {len(questions)}: {progress(times[-1], found[-1])}", file=sys.stderr)
    yield summary(label, times, found)


def causal(data):
    """It takes about 20 minutes on two cores."""
    yield from race("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", QUESTIONS, " Answer in two sentences.")


def encoder_decoder(data):
    yield from race("Flan-T5-small", "google/flan-t5-small", QUESTIONS, "")


SUITES = [causal, encoder_decoder]
