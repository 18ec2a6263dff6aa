"""What each column of the node table is for: the options say, or else its name and its values do."""

import re
from dataclasses import dataclass, field

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.features.date_columns import settle_dates
from pgcl_dist.tables.features.kinds import COLUMN_KINDS
from pgcl_dist.tables.features.numbers import Numbers
from pgcl_dist.tables.features.preparation import Preparation
from pgcl_dist.tables.features.survey import TextSurvey, settle_notations, survey_columns, survey_texts
from pgcl_dist.tables.features.text import Text
from pgcl_dist.tables.nodes import NodeColumns
from pgcl_dist.tables.options import Columns, ImportOptions, as_list
from pgcl_dist.tables.reading import names, values
from pgcl_dist.tables.reading.table import Table, shown

NUMBER, TEXT = Numbers.role, Text.role
IGNORED, IDENTIFYING = "left out: ignored", "not a feature: identifies the node"
UNREAD_DATES = "left out: dates that could not be read"
MAX_DETAILS = 5

_ROW_NUMBER_NAME = re.compile(r"|index|unnamed: 0", re.IGNORECASE)


@dataclass
class Roles:
    """`of[column]` is a kind of feature, or says in words why the column is none."""

    of: dict[int, str] = field(default_factory=dict)
    notations: dict[int, str] = field(default_factory=dict)
    details: list[int] = field(default_factory=list)

    def columns(self, role: str) -> list[int]:
        return sorted(column for column, found in self.of.items() if found == role)


def select(table: Table, given: Columns, option: str) -> list[int]:
    """The columns that an option names."""
    columns: list[int] = []
    for item in as_list(given):
        for part in [item] if item in table.columns else item.split(","):
            first, colon, last = (part, "", "") if part in table.columns else part.partition(":")
            ends = sorted(table.named(end, option) for end in ([first, last] if colon else [first]))
            columns += range(ends[0], ends[-1] + 1)
    return columns


def given_roles(
    table: Table, single: dict[str, str | None], options: ImportOptions, like: Preparation | None
) -> dict[int, str]:
    """What the options and the preparation say. `single` names the id, label and graph columns."""
    roles: dict[int, str] = {}
    several = {kind.role: kind.option for kind in COLUMN_KINDS if kind.option} | {IGNORED: "ignore"}
    wishes = [
        (role, [table.named(name, f"--{role}-column")]) for role, name in single.items() if name is not None
    ]
    wishes += [(role, select(table, getattr(options, name), f"--{name}")) for role, name in several.items()]
    for role, columns in wishes:
        for column in columns:
            if roles.setdefault(column, role) != role:
                raise PGCLError(
                    f"{table.name}: the options make {table.listing([column])} both {roles[column]} and "
                    f"{several.get(role, role)}. A column has one use."
                )
    for title, role in like.roles.items() if like else ():
        roles[_prepared_column(table, title, role, roles)] = role
    return roles


def _prepared_column(table: Table, title: str, role: str, taken: dict[int, str]) -> int:
    column = table.titled(title)
    if column is None:
        raise PGCLError(
            f"{table.name} has no column {shown(title)}, which the preparation reads as {role}."
            f"{did_you_mean(title, table.columns)} Add it, even if empty."
        )
    if column in taken:
        raise PGCLError(
            f"{table.name}: {table.listing([column])} is a feature of the preparation, so it can "
            "have no other use. Import without --like, and pre-train again."
        )
    return column


def find_keys(
    table: Table, given: dict[int, str], edge_ids: list[str], may_be_set: bool = True
) -> NodeColumns:
    """The id, label and graph columns. `edge_ids` are some ids that the edges use."""
    found = {role: column for column, role in given.items()}
    for role, usual in (
        ("id", names.ID),
        ("graph", names.GRAPH if may_be_set else ()),
        ("label", _label_names(table)),
    ):
        if role not in found:
            column = table.usual(
                usual, role, f"Name it with --{role}-column.", [*given, *_unwanted_neo4j_labels(table)]
            )
            found |= {} if column is None else {role: column}
    free = [column for column in table.used_columns if column not in given and column not in found.values()]
    if "id" not in found:
        found["id"] = _unnamed_id(table, free, edge_ids)
    if (
        "label" not in found
        and not table.has_header
        and _ends_in_class_names(table, [c for c in free if c != found["id"]])
    ):
        found["label"] = free[-1]
    return NodeColumns(found["id"], found.get("label"), found.get("graph"))


def _unwanted_neo4j_labels(table: Table) -> list[int]:
    """`:LABEL` is the class only if it varies and no other column is named like one."""
    like_labels = [c for c, title in enumerate(table.columns) if names.plain(title) in _label_names(table)]
    return [
        column
        for column in like_labels
        if table.columns[column].endswith(":LABEL") and (len(like_labels) > 1 or not _varies(table, column))
    ]


def _varies(table: Table, column: int) -> bool:
    with table.reading():
        return table.database.value(f"SELECT count(DISTINCT {table.text(column)}) > 1 FROM {table.rows}")


def _label_names(table: Table) -> frozenset[str]:
    is_coordinate = "x" in map(names.plain, table.columns)
    return names.LABEL - {"y"} if is_coordinate else names.LABEL


def _unnamed_id(table: Table, free: list[int], edge_ids: list[str]) -> int:
    """The first column, or else the index of a DataFrame, which has no name."""
    if not free:
        raise PGCLError(f"{table.name} has no column left to be the id. Name it with --id-column.")
    named, nameless = ([c for c in free if bool(table.columns[c]) == flag] for flag in (True, False))
    if not (named and nameless):
        return free[0]
    first = [row[named[0]] for row in table.sample]
    in_first, in_index = table.count_held([named[0], nameless[0]], edge_ids)
    return named[0] if in_first >= in_index and len(set(first)) == len(first) else nameless[0]


def _ends_in_class_names(table: Table, free: list[int]) -> bool:
    """With no header to go by, words after nothing but numbers are the class, as in many published sets."""

    def has_words(column: int) -> bool:
        cells = {row[column] for row in table.sample} - {"", values.NULL}
        return any(re.search(r"[^\W\d_eE]", cell) and cell.lower() not in values.NO_NUMBER for cell in cells)

    if len(free) < 2 or free[-1] != table.used_columns[-1] or any(map(has_words, free[:-1])):
        return False
    last = [row[free[-1]] for row in table.sample]
    return has_words(free[-1]) and len(set(last)) < len(last) and max(len(cell.split()) for cell in last) <= 4


def key_roles(keys: NodeColumns) -> dict[int, str]:
    return {column: role for role, column in vars(keys).items() if column is not None}


def find_roles(table: Table, keys: NodeColumns, given: dict[int, str], options: ImportOptions) -> Roles:
    roles = Roles(given | key_roles(keys))
    label_names = _label_names(table)
    for column, title in enumerate(table.columns):
        if column not in roles.of and names.plain(title) in label_names:
            roles.of[column] = "left out: named like a label"
        elif column not in roles.of and any(table.columns) and _ROW_NUMBER_NAME.fullmatch(title):
            roles.of[column] = "left out: row numbers, or no name"
        elif column not in roles.of and title.endswith(":IGNORE"):
            roles.of[column] = IGNORED
    unsettled = [column for column in range(len(table.columns)) if column not in roles.of]
    surveyed = sorted(unsettled + roles.columns(NUMBER))
    named = {column for column in unsettled if _is_named_like_text(table.columns[column])}
    surveys = survey_columns(table, surveyed, set(surveyed) - named)
    dated, unread = settle_dates(table, surveys, options.date_order, {})
    for column, problem in unread.items():
        if column not in unsettled:
            raise PGCLError(problem)
        say(f"Warning: {problem} Until then, the column is not read as dates.")
        if not surveys[column].misfits[surveys[column].best_notation]:
            roles.of[column] = UNREAD_DATES
    for column in unsettled:
        if not surveys[column].filled:
            roles.of[column] = "left out: empty"
        elif surveys[column].is_mostly_numbers and column not in named and column not in unread:
            roles.of[column] = NUMBER
    for column, survey in survey_texts(table, [column for column in unsettled if column not in roles.of]):
        roles.of[column] = _role_of_text(table.columns[column], survey)
    remedy = ", or name the column with --categories, --text or --ignore"
    number_surveys = {column: surveys[column] for column in roles.columns(NUMBER) if column not in dated}
    roles.notations = settle_notations(table, number_surveys, options.decimal, remedy) | dated
    roles.details = find_details(table, keys, options, roles.columns(IDENTIFYING) + roles.columns(TEXT))
    return roles


def _is_named_like_text(title: str) -> bool:
    is_id = names.ENDS_IN_ID.search(names.bare(title))
    return bool(is_id) or names.plain(title) in names.ID | names.DESCRIPTION | names.TEXT


def _role_of_text(title: str, survey: TextSurvey) -> str:
    if survey.looks_like_dates:
        return UNREAD_DATES
    if names.plain(title) in names.DESCRIPTION - {"title"}:
        return IDENTIFYING
    return next((kind.role for kind in reversed(COLUMN_KINDS) if kind.suits(title, survey)), IDENTIFYING)


def roles_like(
    table: Table, keys: NodeColumns, given: dict[int, str], like: Preparation, options: ImportOptions
) -> Roles:
    details = [column for title in like.details if (column := table.titled(title)) is not None]
    roles = Roles(dict.fromkeys(range(len(table.columns)), "left out: not in the preparation"))
    prepared = {column: role for column, role in given.items() if role != IGNORED}
    roles.of |= dict.fromkeys(details, IDENTIFYING) | prepared | key_roles(keys)
    # The same numbers may be written another way this time.
    before = {column: own for title, own in like.dates.items() if (column := table.titled(title)) is not None}
    surveys = survey_columns(table, roles.columns(NUMBER), before)
    dated, unread = settle_dates(table, surveys, options.date_order, before)
    for problem in unread.values():
        raise PGCLError(problem)
    others = {column: survey for column, survey in surveys.items() if column not in dated}
    roles.notations = settle_notations(table, others, options.decimal, "") | dated
    roles.details = find_details(table, keys, options, details)
    return roles


def find_details(table: Table, keys: NodeColumns, options: ImportOptions, usual: list[int]) -> list[int]:
    """The columns to show beside an id. They describe nodes, so the graphs of a set have none."""
    chosen = select(table, options.show, "--show") or usual[:MAX_DETAILS]
    if keys.label in chosen:
        raise PGCLError(f"{table.name}: --show cannot name the label column, {table.listing([keys.label])}.")
    return [] if keys.graph is not None else sorted(set(chosen) - {keys.id})
