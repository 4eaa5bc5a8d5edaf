"""String functions that ONNX lacks, made of splitting and joining vectors of strings.

StringNormalizer is of no use here: it needs a locale, and runtimes disagree on it.
Patterns must mean the same to RE2, which ONNX specifies, and to Python's `re`.
"""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce

import numpy as np

from .graph import END, Graph

# Marks where cells end while they are one string. Unicode keeps it for such uses.
_BORDER = "\uffff"
# Nothing later in Unicode is a space, or has a case or another normal form.
_CODE_POINTS = range(0x30000)


def literal(text: str) -> np.ndarray:
    """Return a constant, as `Graph.add` would take a string for a tensor's name."""
    return np.array([text], object)


def concat(graph: Graph, *texts: str | np.ndarray) -> str:
    return str(reduce(partial(graph.add, "StringConcat"), texts))


def matches(graph: Graph, texts: str, pattern: str) -> str:
    # \d takes in every script's digits in Python, and only ASCII's in RE2.
    return graph.add("RegexFullMatch", texts, pattern=pattern.replace(r"\d", "[0-9]"))


def screen(graph: Graph, texts: str, pattern: str, stand_in: str) -> tuple[str, str]:
    """Return which texts match, and the texts with a stand-in for all others."""
    fit = matches(graph, texts, pattern)
    return fit, choose(graph, fit, texts, literal(stand_in))


def choose(graph: Graph, flags: str, *options: str | np.ndarray) -> str:
    return graph.add("Where", flags, *options)


def partition(graph: Graph, texts: str, separator: str) -> tuple[str, str]:
    """Return what precedes the first separator, and what follows it, if anything."""
    # One more text, which has the separator, makes sure of two columns.
    texts = graph.add("Concat", texts, literal(separator), axis=0)
    pieces = graph.add("Slice", _split(graph, texts, separator, maxsplit=1), [0], [-1])
    head, tail = (graph.add("Gather", pieces, at, axis=1) for at in (0, 1))
    return head, tail


def tidy_spaces(graph: Graph, texts: str) -> str:
    """Do as `" ".join(text.split())`."""

    def tidy(whole: str) -> str:
        whole = _replace(graph, whole, dict.fromkeys(_other_spaces(), " "))
        whole = _join(graph, _split(graph, whole, ""), " ")
        for edge in (f" {_BORDER}", f"{_BORDER} "):
            whole = _join(graph, _split(graph, whole, edge), _BORDER)
        return whole

    untidy = matches(graph, texts, f"(?s) .*|.* |.*(?:  |[{_other_spaces()}]).*")
    rewrite = partial(_rewrite, graph, texts, tidy)
    return graph.only_if(graph.any(untidy), rewrite, texts, object)


def fold_case(graph: Graph, texts: str, targets: Iterable[str]) -> str:
    """Do as `str.casefold`, at least to each text that folds to one of the targets."""
    alphabet = set("".join(targets))
    folds = {old: new for old, new in _folds().items() if alphabet.issuperset(new)}
    common = {old: new for old, new in folds.items() if old.isascii()}
    rare = {old: new for old, new in folds.items() if not old.isascii()}
    return _rewrite(
        graph,
        texts,
        lambda whole: _replace(graph, _replace(graph, whole, common), rare),
    )


@cache
def _other_spaces() -> str:
    return "".join(filter(str.isspace, map(chr, _CODE_POINTS))).replace(" ", "")


@cache
def _folds() -> dict[str, str]:
    return {
        old: new
        for old in map(chr, _CODE_POINTS)
        if (new := unicodedata.normalize("NFC", old).casefold()) != old
    }


def _rewrite(graph: Graph, texts: str, edit: Callable[[str], str]) -> str:
    """Edit the texts as one string: split apart, all would be padded to the longest."""
    fit, safe = screen(graph, texts, f"[^{_BORDER}]*", "")
    ends = literal("")
    whole = _join(graph, graph.add("Concat", ends, safe, ends, axis=0), _BORDER)
    edited = graph.flat(_split(graph, edit(whole), _BORDER))
    return choose(graph, fit, graph.add("Slice", edited, [1], [-1]), texts)


def _replace(graph: Graph, whole: str, characters: dict[str, str]) -> str:
    def replace_each() -> str:
        text = whole
        for old, new in characters.items():
            text = _join(graph, _split(graph, text, old), new)
        return text

    if not characters:
        return whole
    needed = matches(graph, whole, f"(?s).*[{''.join(characters)}].*")
    return graph.only_if(needed, replace_each, whole, object)


def _split(graph: Graph, texts: str, separator: str, **options: int) -> str:
    """Split at the separator, or at runs of spaces if it is empty."""
    return graph.add_several(2, "StringSplit", texts, delimiter=separator, **options)[0]


def _join(graph: Graph, pieces: str, separator: str) -> str:
    """Join neighbours until one string is left, which takes log₂ steps."""

    def join_pairs(texts: str) -> str:
        left = graph.add("Slice", texts, [0], [-1], [0], [2])
        right = graph.add("Slice", texts, [1], [END], [0], [2])
        n_paired = graph.add("Mul", graph.add("Shape", right), 2)
        odd_one = graph.add("Slice", texts, n_paired, [END])
        pairs = concat(graph, left, literal(separator), right)
        return graph.add("Concat", pairs, odd_one, axis=0)

    def are_several(texts: str) -> str:
        return graph.add("Greater", graph.add("Size", texts), 1)

    return graph.repeat(join_pairs, are_several, graph.flat(pieces), object)
