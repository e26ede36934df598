"""Where a text holds passages: word for word, or rewrapped, recased, or escaped as in JSON and HTML."""

import html
import re
import unicodedata
from collections.abc import Iterator

_PIECE = re.compile(
    r"(?P<code>(?:\\+u[0-9a-fA-F]{4})+|\\+x[0-9a-fA-F]{2})|(?P<blank>\\+[nrtf])|(?P<entity>&#?\w+;)|[^\W_]"
)
START = 30
"""So many of a passage's first letters do not stand in a text by chance."""


def _letters(text: str) -> tuple[str, list[tuple[int, int]]]:
    """The letters and digits alone, and the place of each in the text."""
    letters: list[str] = []
    places = []
    for found in _PIECE.finditer(text):
        piece = found[0]
        if found.lastgroup == "code":
            units = "".join(chr(int(code, 16)) for code in re.findall("[0-9a-fA-F]+", piece))
            piece = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        elif found.lastgroup:
            piece = html.unescape(piece) if found.lastgroup == "entity" else ""
        own = list(filter(str.isalnum, unicodedata.normalize("NFKD", piece).casefold()))
        letters += own
        places += [found.span()] * len(own)
    return "".join(letters), places


def _alike(a: str, b: str) -> int:
    """How many characters both begin with."""
    return max(n for n in range(len(a) + 1) if b.startswith(a[:n]))


class Letters:
    """A text, as far as reformatting leaves it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._letters, self._places = _letters(text)

    def copies(self, passage: "Letters") -> Iterator[tuple[int, int]]:
        """The start and end of each stretch with the passage's letters, with the marks around them that both have."""
        letters, places = passage._letters, passage._places
        if not letters:
            return
        before, after = passage._text[: places[0][0]], passage._text[places[-1][1] :]
        at = self._letters.find(letters)
        while at >= 0:
            start, end = self._places[at][0], self._places[at + len(letters) - 1][1]
            if not self._splits_a_word(at) and not self._splits_a_word(at + len(letters)):
                lead = _alike(before[::-1], self._text[max(start - len(before), 0) : start][::-1])
                yield start - lead, end + _alike(after, self._text[end : end + len(after)])
            at = self._letters.find(letters, at + len(letters))

    def _splits_a_word(self, at: int) -> bool:
        touches = 0 < at < len(self._letters) and self._places[at - 1][1] == self._places[at][0]
        return touches and self._letters[at - 1 : at + 1].isascii()

    def has_start_of(self, passage: str) -> bool:
        start = _letters(passage[: 10 * START])[0][:START]
        return len(start) == START and start in self._letters
