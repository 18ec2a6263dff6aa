"""Keeps text from being run as a formula when a spreadsheet opens our CSV files."""

import pyarrow.compute as pc

from pgcl_dist.graph.ids import Texts

# Text that already looks escaped gets one more apostrophe, which is what makes this reversible.
FORMULA = r"^('*[=+\-@\t\r])"
NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def escape(texts: Texts) -> Texts:
    """An apostrophe before text that starts like a formula. `-1` is only a number, and stays."""
    is_formula = pc.match_substring_regex(texts, FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    escaped = pc.replace_substring_regex(texts, FORMULA, r"'\1")
    return pc.if_else(pc.match_substring_regex(texts, NEGATIVE_NUMBER), texts, escaped)


def unescape(texts: Texts) -> Texts:
    return pc.replace_substring_regex(texts, "^'" + FORMULA.removeprefix("^"), r"\1")
