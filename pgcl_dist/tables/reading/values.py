"""Cells as numbers, dates, categories, words and lists, mostly a whole column of a batch at a time."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgcl_dist.tables.reading import dates
from pgcl_dist.tables.reading.table import SPACES

NULL = "\\N"
# As Excel shows them in English, German, French and Spanish, and as Google Sheets does.
ERROR_CELLS = ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
ERROR_CELLS += ["#NV", "#BEZUG!", "#WERT!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#N/D", "#¡REF!"]
ERROR_CELLS += ["#¡DIV/0!", "#¡VALOR!", "#¡NUM!", "#ERROR!"]
INFINITIES = [sign + word for word in ("inf", "Inf", "Infinity", "∞") for sign in ("", "-", "+")]
NO_NUMBER = ["na", "n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "."]
NO_NUMBER += sorted({cell.lower() for cell in ERROR_CELLS + INFINITIES})
"""In lower case, the cells that are a missing value in a column of numbers."""
DATE = dates.LOOSE_ISO
OTHER_DATE = r"^\d{1,2}([./-]\d{1,2}[./-]|[ -]\pL{3,9}[ -])\d{2,4}\b"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
# As JSON, Python, NumPy, R and PostgreSQL write a list. Round brackets count only around quoted items.
_LIST = re.compile(r"\[([^\]].*)?\]|\{(.*)\}|c?\((['\"].*)\)|(?:set|character)?\(0?\)", re.DOTALL)
_ITEM = re.compile(r"""(?:np\.\w+\()?(?:'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)")\)?|([^,\s][^,]*)""")


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def as_texts(cells: pa.Array, skips_errors: bool = True) -> pa.Array:
    """Trimmed text, null where the cell is empty, `\\N` or, with `skips_errors`, a spreadsheet's error."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    texts = pc.utf8_trim(cells.cast(pa.string()), SPACES)
    return pc.if_else(
        pc.is_in(texts, pa.array(["", NULL, *(ERROR_CELLS if skips_errors else ())])), None, texts
    )


def folded(texts: pa.Array) -> pa.Array:
    """One spelling for a word, whatever its letter case, width or way of storing accents."""
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    return pc.utf8_lower(texts)


def as_categories(cells: pa.Array, skips_errors: bool = True) -> pa.Array:
    """`Paris`, `PARIS` and `Paris.` are one category, as are `3` and `3.0`."""
    encoded = cells.dictionary_encode()
    names = pc.replace_substring_regex(
        folded(as_texts(encoded.dictionary, skips_errors)), r"^(-?\d+)\.0$|(\pL)\.$", r"\1\2"
    )
    return names.take(encoded.indices)


def as_words(cells: pa.Array, skips_errors: bool = True) -> tuple[np.ndarray, pa.Array]:
    """Every word, and the row that it is in. In scripts without spaces, each character is a word."""
    spaced = pc.replace_substring_regex(folded(as_texts(cells, skips_errors)), f"([{UNSPACED}])", r" \1 ")
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(spaced, r"[^\pL\pM\pN ]+", " "))
    words = lists.flatten()
    is_word = pc.not_equal(words, "")
    return pc.list_parent_indices(lists).filter(is_word).to_numpy(), words.filter(is_word)


def list_items(cell: str) -> list[str] | None:
    """The items of a cell such as `["a", "b"]`, `{'a'}` or Label Studio's `{"choices": ["a"]}`, else None."""
    if not (found := _LIST.fullmatch(cell)):
        return None
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        inside = "".join(found.groups(""))
        items = [re.sub(r"\\(.)", r"\1", "".join(item)) for item in _ITEM.findall(inside)]
    if isinstance(items, dict):
        items = next(iter(items.values()), []) if len(items) < 2 else None
    if not isinstance(items, list):
        return None
    return [text for item in items if item is not None and (text := str(item).strip())]


def plain_numbers(cells: pa.Array) -> np.ndarray | None:
    """The quick way, where every cell is a number as programs write it. NaN stands for missing."""
    for prepare in (lambda: cells, lambda: without_missing(cells)):
        try:
            # A cast that fails is slow, so a few cells go first.
            prepared = prepare()
            prepared[:8].cast(pa.float64(), safe=False)
            return prepared.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
    return None


def as_numbers(cells: pa.Array, notation: str) -> tuple[np.ndarray, np.ndarray]:
    """Numbers, NaN where there is none, and a mask of the cells that hold something else.

    `notation` is the decimal mark, `DATE`, or one of `dates.NOTATIONS`. A date is its days since 1970.
    """
    may_be_plain = notation == "." or not is_text(cells)
    if notation == "," and is_text(cells):
        may_be_plain = not pc.any(pc.match_substring(cells, ".")).as_py()
    if may_be_plain and (numbers := plain_numbers(cells)) is not None:
        is_infinite = np.isinf(numbers)
        return np.where(is_infinite, np.nan, numbers) if is_infinite.any() else numbers, np.zeros_like(
            is_infinite
        )
    texts = without_missing(cells)
    if notation in (DATE, *dates.NOTATIONS):
        numbers = dates.parse_dates(texts, notation)
    else:
        numbers = _parse_numbers(folded(texts), notation).to_numpy(zero_copy_only=False)
    return numbers, texts.is_valid().to_numpy(zero_copy_only=False) & ~np.isfinite(numbers)


def without_missing(cells: pa.Array) -> pa.Array:
    """As text, with null for a cell such as `NA`."""
    texts = as_texts(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(NO_NUMBER)), None, texts)


def _parse_numbers(texts: pa.Array, mark: str) -> pa.Array:
    grouping = f"[{',' if mark == '.' else '.'} ']"
    whole = rf"([1-9]\d{{0,2}}({grouping}\d{{3}})+|\d+)"
    pattern = rf"^[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
    texts = pc.replace_substring_regex(
        pc.replace_substring(texts, "\u2212", "-"), r"^\p{Sc} ?| ?[\p{Sc}%]$", ""
    )
    texts = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    return pc.replace_substring(pc.replace_substring_regex(texts, grouping, ""), mark, ".").cast(pa.float64())
