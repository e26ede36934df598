"""`naze.cite`."""

from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Literal

from naze.data.prompts import prompt_of
from naze.methods.cite.function import LEAST_CALLS, cite_function
from naze.models.torch.network import is_network
from naze.results.citations import Citations
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.threads import thread_count
from naze.runtime.validation import check_count, check_flags, refuse


def cite(
    model: Any,
    prompt: str | Sequence[Mapping[str, Any]],
    *,
    sources: Iterable[str] | Mapping[Any, str] | Literal["sentences", "words"] | None = None,
    answer: str | None = None,
    max_sources: int = 5,
    tokenizer: Any = None,
    chat: bool | None = None,
    max_new_tokens: int | None = None,
    max_calls: int | None = None,
    cache: MutableMapping[str, str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Citations:
    """Find the sources that made a language model write each sentence of its answer.

    A backward pass ranks the sources. The leaders are then really removed from the prompt, alone and together, and the
    fall in the sentence's log-probability is measured. A function gives no probabilities, so there the fall is the
    share of the sentence's words that it no longer writes. A citation says what the model used, not that it is true.

    Args:
        model: A causal or encoder-decoder Hugging Face model, its pipeline, or what `load_model` gives. Or a function
            that takes a prompt of the kind given here and returns the answer as a string.
        prompt: A string, or chat messages with a ``role`` and a ``content``.
        sources: Passages, as a list or by name. They go where the prompt says ``{sources}``; are found in it if it
            holds them already; and otherwise go ahead of the user's last message. The model never sees their names.
            ``"sentences"`` and ``"words"`` are the prompt's own. By default its sentences, or a single one's words.
        answer: The answer to explain. By default the model writes it, without sampling. Where it continues a line,
            it gets a space before it if the model finds that likelier.
        max_sources: The most to cite for one sentence.
        tokenizer: The model's, if it does not name its own.
        chat: Whether a string goes through the chat template. By default it does where the model has one, unless it
            begins with a special token.
        max_new_tokens: The longest answer that the model may write. By default 256.
        max_calls: The most calls of a function. By default 50.
        cache: A dict or a ``shelve`` that keeps a function's answers from one use to the next. They are found by the
            prompt and the function's name, not by the model behind it, so give each model its own. A few prompts are
            asked afresh, and kept answers that disagree with the new ones are not used.
        n_jobs: PyTorch's threads; or the calls of a function at a time, by default 1.
        progress: Show a progress bar. By default only for slow work, in a terminal or a notebook.

    Returns:
        The answer, and for each of its sentences the cited sources; ``values`` has the shape (sources, sentences).

    Examples:
        >>> def chat(prompt):
        ...     return "We open at nine." if "nine" in prompt else "I do not know."
        >>> notes = {"hours": "Doors open at nine.", "pets": "Dogs are welcome."}
        >>> naze.cite(chat, "When do you open?", sources=notes).sources_of(0)
        ['hours']
    """
    check_count("max_sources", max_sources, required=True)
    check_count("max_new_tokens", max_new_tokens)
    check_count("max_calls", max_calls, least=LEAST_CALLS)
    check_flags(**{name: flag for name, flag in {"chat": chat, "progress": progress}.items() if flag is not None})
    if answer is not None:
        refuse("an answer that is given", max_new_tokens=max_new_tokens)
        if not isinstance(answer, str) or not answer.strip():
            raise ArgumentError(f"answer must be a string with some text; got {repr(answer)[:80]}. Or leave it out.")
    asked = prompt_of(prompt, sources)
    if is_network(model):
        from naze.methods.cite.network import cite_network
        from naze.nets.language.writer import Writer

        refuse("a model that gives its probabilities", max_calls=max_calls, cache=cache)
        return cite_network(
            Writer.of(model, tokenizer, asked, chat),
            asked,
            answer,
            max_new_tokens=max_new_tokens or 256,
            max_sources=max_sources,
            n_jobs=n_jobs,
            progress=progress,
        )
    if not callable(model):
        raise UnsupportedModelError(
            f"naze.cite takes a Hugging Face language model, or a function from a prompt to its answer; got a "
            f"{type(model).__name__}. naze.load_model opens a hub name or a folder."
        )
    refuse("a function", tokenizer=tokenizer, chat=chat, max_new_tokens=max_new_tokens)
    if not isinstance(cache, MutableMapping | None):
        raise ArgumentError(f"cache must be a dict, or what shelve.open gives; got a {type(cache).__name__}.")
    return cite_function(
        model,
        asked,
        answer,
        max_calls=max_calls or 50,
        max_sources=max_sources,
        cache=cache,
        threads=1 if n_jobs is None else thread_count(n_jobs),
        progress=progress,
    )
