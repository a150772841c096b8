"""Finding the passages of a long text that bear on a question, with SQLite's FTS5 and BM25."""

import re
import sqlite3
import textwrap
import threading
import unicodedata
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, pairwise, zip_longest

_PASSAGE_CHARS = 1000
_MOST_TERMS = 200
_MOST_HITS = 100
_STEM_CHARS = 5
_GAP = "\n\n[...]\n\n"

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words are not set apart by spaces.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_HEADING = re.compile(r"#{1,6} +\S.*")
_TABLE = """
    CREATE VIRTUAL TABLE passages USING fts5(
        words, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
    )
"""
_QUERY = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?"


class KnowledgeBase:
    """A text that returns at most `max_chars` of itself. It is indexed when first searched."""

    def __init__(self, text: str, max_chars: int) -> None:
        self._text = text
        self._max_chars = max_chars
        self._lock = threading.Lock()

    def excerpt(self, questions: Sequence[str]) -> str:
        """The best passages, in the text's own order. `questions` take turns to pick them."""
        if len(self._text) <= self._max_chars:
            return self._text
        with self._lock:
            rankings = [self._ranking(question) for question in questions]
        room, taken = self._max_chars + len(_GAP), []
        for number in dict.fromkeys(chain.from_iterable(zip_longest(*rankings))):
            if number is not None and (size := len(self._passages[number]) + len(_GAP)) <= room:
                taken.append(number)
                room -= size
        return _GAP.join(self._passages[number] for number in sorted(taken))

    def _ranking(self, question: str) -> list[int]:
        words = list(dict.fromkeys(_words(question)))[:_MOST_TERMS]
        # A word holds only letters, marks and digits, so in quotes it cannot be query syntax.
        terms = [f'"{word}"' for word in words]
        # The stemmer knows only English. Elsewhere, a word's beginning finds its other forms.
        terms += [f'"{word[:_STEM_CHARS]}"*' for word in words if len(word) >= _STEM_CHARS]
        if not terms:
            return []
        return [row[0] for row in self._index.execute(_QUERY, (" OR ".join(terms), _MOST_HITS))]

    @cached_property
    def _passages(self) -> list[str]:
        return list(_passages(self._text, min(_PASSAGE_CHARS, self._max_chars // 2)))

    @cached_property
    def _index(self) -> sqlite3.Connection:
        index = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, index.close)
        rows = ((number, " ".join(_words(text))) for number, text in enumerate(self._passages))
        with index:
            index.execute(_TABLE)
            index.executemany("INSERT INTO passages(rowid, words) VALUES (?, ?)", rows)
        return index


def _words(text: str) -> Iterator[str]:
    """Runs of letters and digits; in a script without spaces, each character and each pair."""
    text = unicodedata.normalize("NFKC", text).replace("\xad", "").casefold()
    for is_word, run in groupby(text, lambda char: unicodedata.category(char)[0] in "LNM"):
        if not is_word:
            continue
        for place, part in enumerate(_UNSPACED.split("".join(run))):
            if place % 2:
                yield from part
                yield from map("".join, pairwise(part))
            elif part:
                yield part


def _passages(text: str, size: int) -> Iterator[str]:
    """Pieces of at most `size` characters, each under the Markdown heading that it falls under."""
    for heading, body in _sections(text):
        lead = f"{heading[: size // 4]}\n" if heading else ""
        pieces = list(_packed(body, size - len(lead), ("\n\n", "\n", ". ", "\u3002")))
        for piece in pieces or [""] * bool(heading):
            yield lead + piece


def _sections(text: str) -> Iterator[tuple[str, str]]:
    heading = ""
    lines: list[str] = []
    for line in text.splitlines():
        if _HEADING.match(line):
            yield heading, "\n".join(lines)
            heading, lines = line.rstrip(), []
        else:
            lines.append(line.rstrip())
    yield heading, "\n".join(lines)


def _packed(text: str, size: int, breaks: Sequence[str]) -> Iterator[str]:
    """`text` in pieces that fit, cut at the earliest kind of break that will do."""
    if len(text := text.strip()) <= size:
        yield from filter(None, [text])
    elif not breaks:
        # In slices, because wrapping takes quadratic time over one endless word.
        for start in range(0, len(text), size * 100):
            yield from textwrap.wrap(text[start : start + size * 100], size)
    else:
        held = ""
        for part in re.split(f"(?<={re.escape(breaks[0])})", text):
            if len(held) + len(part) > size:
                yield from _packed(held, size, breaks[1:])
                held = ""
            held += part
        yield from _packed(held, size, breaks[1:])
