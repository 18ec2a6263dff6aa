"""What the name of a column says about keys: whether it holds ids, and those of which table."""

import re
from enum import IntEnum

from pgcl_dist.tables.reading import names
from pgcl_dist.tables.reading.names import words

ID_WORDS = ("id", "uuid", "key", "pk", "fk", "sk")
CODE_WORDS = ("code", "no", "nr", "num", "number", "ref")
"""These may mark a key too, but also a postcode or a count."""
GENERIC = frozenset({*ID_WORDS, *CODE_WORDS, "name", "index", "rowid", "unnamed0"})
"""Two tables that have such a column need not mean the same by it."""
OWN_TABLE = frozenset({"parent", "manager", "supervisor", "reportsto", "referrer", "referredby", "replyto"})
ROLES = names.ROLES | OWN_TABLE | {"source", "target", "src", "dst", "from", "to"}
ROLES |= {"buyer", "seller", "author", "owner", "creator", "createdby", "assignee", "reviewer"}
_PREFIXES = frozenset({"dim", "fact", "fct", "tbl", "stg", "raw"})
_IRREGULAR = {"people": "person", "children": "child"}


class Naming(IntEnum):
    """How surely a column's name means the ids of the table `customers`."""

    NONE = 0
    AT_END = 1  # billing_customer_id
    LOOSE = 2  # customer, customer_no
    SURE = 3  # customer_id, id_customer, CustomerKey


def is_id(title: str, marks: tuple[str, ...] = ID_WORDS) -> bool:
    own = words(title)
    return bool(own) and (own[0] in marks or own[-1] in marks)


def is_code(title: str) -> bool:
    return is_id(title, ID_WORDS + CODE_WORDS)


def stem(title: str) -> str:
    """`sender`, of `sender_id`."""
    return "".join(word for word in words(title) if word not in ID_WORDS)


def naming(title: str, table: str) -> Naming:
    own, singulars, whole = words(title), _singulars(table), _base(table)
    plain, forms = "".join(own), {whole, *singulars}
    if any(plain in (form + mark, mark + form) for form in forms for mark in ID_WORDS):
        return Naming.SURE
    if any(plain in (form + mark, mark + form) for form in singulars for mark in (*CODE_WORDS, "")):
        return Naming.LOOSE  # not the plural: `num_orders` is a count
    endings = {"".join(own[start:]) for start in range(1, len(own))}
    is_at_end = any(form + mark in endings for form in singulars for mark in (*ID_WORDS, "code"))
    return Naming.AT_END if is_at_end else Naming.NONE


def _base(table: str) -> str:
    own = words(table.rpartition(".")[2])
    return "".join(own[1:] if len(own) > 1 and own[0] in _PREFIXES else own)


def _singulars(table: str) -> set[str]:
    """What one row may be called. Some are no words, and match nothing."""
    name = _base(table)
    if not name.endswith("s") or name.endswith(("ss", "us", "is")):
        return {_IRREGULAR.get(name, name)} - {""}
    return {name[:-1], re.sub("ies$", "y", name), name.removesuffix("es")} - {name, ""}
