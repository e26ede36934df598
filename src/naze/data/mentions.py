"""Where naze's own labels and sentences name a column, a category or a class, so that a glossary can reword them.

A name counts only in quotes, in a condition or in a list. So a column called ``rows`` leaves that word of a sentence
alone, and one called ``income`` leaves ``net income > 3`` alone.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from naze.data.column import cell_text
from naze.data.glossary import Glossary, as_number
from naze.runtime.language import LANGUAGES, catalogue

_AFTER_A_NAME = ("{name} is missing", "{name} is not missing", "{name} (per {step})", "{name} (per {step} days)")
_BEFORE_IN_A_LABEL = ("< ", "<= ", " and ", " / ", ", ", "、")
_BEFORE_IN_A_SENTENCE = (*_BEFORE_IN_A_LABEL, " of ", " for ", ": ", "; ", "は ", "で ", "。", "：", "(", "（")
_LABEL_ENDS = r"$| and | / |(?:, |、)(?=[^,、]* (?:[=<>]|is |が))"  # a comma, if another condition follows
_SENTENCE_ENDS = rf"{_LABEL_ENDS}|[.,:;)](?: |$)|[、。）]| (?:against|than) | [でよとのはが]"
_IN_A_LIST = r"(?:(?<=[:,は] )|(?<=：)|(?<=from ))(?:{names})(?=, |\.?$| から)"


class Mentions:
    def __init__(self, words: Glossary) -> None:
        self.words = words

    def in_label(self, label: str) -> str:
        """A name, a pair of names, or conditions."""
        if label in self.words.entries:
            return self.words.column(label)
        if " × " in label:
            return " × ".join(map(self.in_label, label.split(" × ")))
        return self._label.sub(self._reworded, label)

    def in_sentence(self, sentence: str) -> str:
        return self._sentence.sub(self._reworded, sentence)

    @cached_property
    def _equalities(self) -> dict[str, str]:
        """Each condition on a category that has a label, and its new wording."""
        return {
            f"{column} {relation} {shown}": f"{self.words.column(column)} {relation} {self.words.label(column, shown)}"
            for column, entry in self.words.entries.items()
            for value in entry.values.by_text
            for shown in _spellings(value)
            for relation in "=≠"
        }

    def _condition(self, before: Iterable[str], ends: str) -> str:
        starts = "|".join(["^", *(f"(?<={re.escape(text)})" for text in before)])
        phrases = [catalogue(lang).get(text, text) for lang in LANGUAGES for text in _AFTER_A_NAME]
        follows = [" = ", " ≠ ", " <", " >", " ≥", *(text.split("{name}")[1].split("{")[0] for text in phrases)]
        equality = f"(?:{_any_of(self._equalities)})(?={ends})"
        return f"(?:{starts})(?:{equality}|(?:{_any_of(self.words.entries)})(?={_any_of(follows)}))"

    @cached_property
    def _label(self) -> re.Pattern[str]:
        return re.compile(self._condition(_BEFORE_IN_A_LABEL, _LABEL_ENDS))

    @cached_property
    def _sentence(self) -> re.Pattern[str]:
        quoted = f"(?<=[“「])(?:{_any_of([*self.words.entries, *self.words.classes.by_text])})(?=[”」])"
        listed = _IN_A_LIST.format(names=_any_of(self.words.entries))
        other_quote = "(?<=[“「])[^”」]*(?=[”」])"  # taken whole, so that no part of it counts as a name
        return re.compile(
            "|".join([quoted, other_quote, self._condition(_BEFORE_IN_A_SENTENCE, _SENTENCE_ENDS), listed])
        )

    def _reworded(self, mention: re.Match[str]) -> str:
        found = mention[0]
        if found in self.words.entries or " × " in found:
            return " × ".join(map(self.words.column, found.split(" × ")))
        return self._equalities.get(found) or self.words.class_name(found)


def _spellings(value: str) -> set[str]:
    """How a condition may show a value."""
    number = as_number(value)
    if number is None or not number.is_integer():
        return {value}
    return {value, cell_text(number), *([str(bool(number))] if number in (0, 1) else [])}


def _any_of(texts: Iterable[str]) -> str:
    """A pattern that prefers the longest, and that nothing matches if there is none."""
    return "|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or "(?!)"
