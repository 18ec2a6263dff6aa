"""The usual names of columns, in any letter case and with any punctuation."""

import re
import unicodedata
from collections.abc import Iterable

NEO4J_FIELD = re.compile(
    r"[^:]*:(?P<field>ID|START_ID|END_ID|LABEL|TYPE|IGNORE)(\((?P<space>[^:/=]*)\))?(\{.*\})?"
)
_NEO4J_TYPE = re.compile(
    r"(?<=.):(byte|short|int|long|float|double|boolean|char|string|point|date|(local)?(date)?time|duration)"
    r"(\[\])?(\{.*\})?$",
    re.IGNORECASE,
)


def bare(name: str) -> str:
    """Less what Neo4j's import headers add: `born:int` is `born`, and `code:ID(Film)` is `ID`."""
    if ":" not in name:
        return name
    return found["field"] if (found := NEO4J_FIELD.fullmatch(name)) else _NEO4J_TYPE.sub("", name)


def plain(name: str) -> str:
    """`Node ID`, `node_id` and `nodeId` are one name."""
    folded = unicodedata.normalize("NFKC", bare(name)).casefold()
    return folded if folded[1:].isdigit() else "".join(filter(str.isalnum, folded)) or folded


def words(title: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", title)]


def of_labels(titles: Iterable[str]) -> frozenset[str]:
    """The plain names of a label among these columns. Beside an `x`, `y` is a coordinate."""
    return LABEL - {"y"} if "x" in map(plain, titles) else LABEL


def of_type(name: str) -> list[str]:
    """What a column of this type's ids may be called."""
    return [f"{name} id", name, f"{name}s", f"{name} ids"] if name else []


def of_node_time(type_name: str) -> list[str]:
    """The plain titles, beside those in `TIME`, of when a node of this type appeared."""
    starts = ("signup", "signed up", "joined", "join", "registered", "registration", "opened", "published")
    titles = [f"{start} {end}" for start in starts for end in ("date", "time", "at", "on")]
    own = [f"{name} {end}" for name in (type_name, type_name.removesuffix("s")) for end in ("date", "time")]
    return list(map(plain, [*own, *titles]))


def is_row_counter(name: str) -> bool:
    """Whether this is what pandas, R or Polars call the row numbers that they write."""
    return bool(re.fullmatch(r"|index|level_0|row_nr|unnamed: 0(\.\d+)*|\.\.\.1", name, re.IGNORECASE))


def _names(words: str) -> frozenset[str]:
    return frozenset(map(plain, words.split()))


USUAL_TYPE = "node"  # of the ends of relations that a column names; it says nothing of what they are
ID = _names("id ids node node_id vertex vertex_id")
ENDS_IN_ID = re.compile(r"(^|[\W_])(?i:id|uuid)$|[a-z](Id|ID)$")
SOURCE = _names("source src from source_id src_id from_id source_node from_node from_node_id start_id")
SOURCE |= _names("node1 id1 u head")
TARGET = _names("target dst dest destination to tgt target_id dst_id to_id target_node to_node to_node_id")
TARGET |= _names("end_id node2 id2 v tail")
LABEL = _names("label labels class class_label class_name class_id node_label graph_label ground_truth")
LABEL |= _names("target y")
GRAPH = _names("graph graph_id graph_index graph_idx graph_indicator")
INTERACTORS = ("interactora", "interactorb")  # how the ends' titles end in BioGRID and PSI-MI files
WEIGHT = _names("weight weights edge_weight")
TIME = ("timestamp", "datetime", "time", "date", "ts", "eventtime", "eventdate", "createdat", "created")
"""The first is preferred."""
OF_DATES = re.compile(r"(?i:(?<![a-z])(?<!to[ _])(date|timestamp)(?![a-z])|[ _]at$)|[a-z](Date|At)$")
SECRET = re.compile(
    r"pass(word|wd|phrase)|(pwd|secret|credential)s?(hash)?$|(api|access|private|secret)key"
    r"|(api|access|auth|refresh|reset|session)token(?!s)"
)
MAYBE_SECRET = re.compile(r"token|salt$")
"""Of a column whose values seldom repeat. Both are for plain names."""
PERSONAL = re.compile(r"e?mail|phone|address|iban|name$|^ip$")
STRENGTH = _names("rating score amount count value sign strength stars trust")
TRIPLE_ENDS = _names("subject object")
RELATION = _names("relation relationship rel predicate relation_type relationship_type edge_type interaction")
KIND = _names("type kind")
NEIGHBOURS = _names("neighbors neighbours targets adjacent adjacency friends")
TOTALS = _names("total totals grand_total sum summe gesamt totaal totale")
FEATURE = _names("feature feature_id feature_name features")
# What a node is to an edge, and not a kind of node.
ROLES = _names(
    "follower followee followed following friend sender receiver recipient citing cited parent child"
)
ROLES |= _names("caller callee payer payee origin neighbor neighbour other contact rater ratee first second")
DESCRIPTION = _names("name title username user_name full_name display_name screen_name url email")
TEXT = _names("text description abstract summary content body bio comment gloss keywords tags words")

# Single letters are as likely to be a value as a name.
HEADER_WORDS = frozenset(name for name in ID | SOURCE | TARGET | LABEL | GRAPH if len(name) > 1)
