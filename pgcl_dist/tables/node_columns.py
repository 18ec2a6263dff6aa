"""What each column of a node table is for, and each further column of an edge table.

The options say first, then the schema, and then the file itself. Only what none of them says is inferred,
from the column's name and its values.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pgcl_dist.console import say
from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.tables.features.survey import (
    ColumnSurvey,
    TextSurvey,
    decimal_of,
    misfit,
    settle_dates,
    settle_notations,
    survey_columns,
    survey_texts,
)
from pgcl_dist.tables.ids import counts_rows, is_row_counter
from pgcl_dist.tables.named_columns import VECTOR_ITEM, select, vector_columns
from pgcl_dist.tables.nodes import NodeColumns, Nodes
from pgcl_dist.tables.options import KIND_OPTIONS, ImportOptions
from pgcl_dist.tables.reading import dates, names, values
from pgcl_dist.tables.reading.table import OptionError, Table, shown
from pgcl_dist.tables.schema import DATE_KINDS, LEFT_OUT, NodeSchema, column_as_before, is_nameless

KEYS = ("id", "label", "graph", "molecule")
NUMBER, CATEGORY, TAGS, TEXT = FEATURES = "number", "category", "tags", "text"
IGNORED, IDENTIFYING = "left out: ignored", "not a feature: identifies the node"
UNREAD_DATES, UNLISTED = "left out: dates that could not be read", "left out: not in the schema"
NAMELESS = "left out: row numbers, or no name"
MAX_SHOWN, MAX_ID_CANDIDATES = 5, 30
NEARLY_ALL = 0.9  # a column of ids may have a mistake or two, which are reported once it is chosen
MIN_MEAN_WORDS, FEW_VALUES, MANY_VALUES = 3, 50, 1000
MIN_COPY_ROWS = 8  # outside the largest class; with fewer, a feature may match the labels by chance


@dataclass
class Roles:
    """`of[column]` is one of `KEYS` or `FEATURES`, or says in words why the column is neither.

    A `schema` is one that the user gave or, if `is_fitted`, that of an earlier import. A later table must
    have that import's features. It may call its id otherwise, and need not have labels.
    """

    table: Table
    options: ImportOptions
    schema: NodeSchema | None = None
    is_fitted: bool = False
    is_schema_partial: bool = False
    """Whether `schema` has only what the tables before this one showed, so that the rest is inferred."""
    of: dict[int, str] = field(init=False, default_factory=dict)
    notations: dict[int, str] = field(init=False, default_factory=dict)
    """How each column of numbers or dates is written."""
    shown: list[int] = field(init=False, default_factory=list)
    inferred: list[int] = field(init=False, default_factory=list)
    """The columns whose kind nobody stated."""
    decimal: str | None = field(init=False, default=None)
    _dated: dict[int, str] = field(init=False, default_factory=dict)
    """The notation of each column that the schema has as dates."""

    def __post_init__(self) -> None:
        self._follow_options()
        if self.schema is not None:
            self._follow_keys(self.schema)
            self._follow_kinds(self.schema)
        stated = {"identifying": IDENTIFYING, "ignore": IGNORED}
        self.of = {c: stated[role] for c, role in self.table.stated.items() if role in stated} | self.of

    def columns(self, *roles: str) -> list[int]:
        return sorted(column for column, role in self.of.items() if role in roles)

    def column(self, key: str) -> int | None:
        return next(iter(self.columns(key)), None)

    @property
    def free(self) -> list[int]:
        """The columns that have no role yet."""
        return [column for column in self.table.used_columns if column not in self.of]

    @property
    def may_infer_keys(self) -> bool:
        """Not under a user's schema, in which no label means none."""
        return self.schema is None or self.is_fitted

    def _follow_options(self) -> None:
        table, options = self.table, self.options
        single = {key: "smiles" if key == "molecule" else key for key in KEYS}
        wishes = [
            (key, [table.named(given, f"--{name}-column")])
            for key, name in single.items()
            if (given := getattr(options, f"{name}_column")) is not None
        ]
        several = KIND_OPTIONS | {"ignore": IGNORED}
        wishes += [
            (role, select(table, getattr(options, name), f"--{name}")) for name, role in several.items()
        ]
        for role, column in ((role, column) for role, columns in wishes for column in columns):
            if self.of.setdefault(column, role) != role:
                raise PGCLError(
                    f"{table.name}: the options make {table.listing([column])} both {self.of[column]} and "
                    f"{role.removeprefix('left out: ')}. A column has one use."
                )

    def _follow_keys(self, schema: NodeSchema) -> None:
        for key in KEYS:
            if (title := getattr(schema, key)) is None or self.columns(key):
                continue
            column = column_as_before(self.table, title) if self.is_fitted else self._required(title, key)
            if column is not None:
                self.of.setdefault(column, key)

    def _follow_kinds(self, schema: NodeSchema) -> None:
        table, notations = self.table, {kind: notation for notation, kind in DATE_KINDS.items()}
        for title, kind in schema.columns.items():
            if kind in LEFT_OUT:
                found = [*vector_columns(table, title), column_as_before(table, title)]
                role = IGNORED if kind == "ignored" else IDENTIFYING
                self.of = {column: role for column in found if column is not None} | self.of
                continue
            for column in vector_columns(table, title) or [self._required(title, kind)]:
                if self.is_fitted and column in self.of:
                    raise OptionError(
                        f"{table.name}: {table.listing([column])} is a feature in the first import, "
                        "so it can "
                        "have no other use.",
                        "Import without --like, and pre-train again.",
                        "Give each feature a column of its own.",
                    )
                self.of.setdefault(column, kind if kind in FEATURES else NUMBER)
                self._dated |= {column: notations[kind]} if kind in notations else {}

    def _required(self, title: str, role: str) -> int:
        if (column := self.table.titled(title)) is None:
            remedy = "Add it, even if empty." if self.is_fitted else "Add it, or change the schema."
            raise PGCLError(
                f"{self.table.name} has no column {shown(title)}, which the schema reads as {role}."
                f"{did_you_mean(title, self.table.columns)} {remedy}"
            )
        return column

    def find_keys(
        self, type_name: str, edge_ids: list[str], may_be_set: bool, other_ids: Mapping[str, str]
    ) -> NodeColumns:
        """Infers those of the id, graph and label that nobody named.

        `edge_ids` are some of the edges'. `other_ids` is as `Schema.other_ids` gives it.
        """
        named_id = self.column("id")
        if named_id is None:
            named_id = self.usual("id", names.ID)
        if named_id is None:
            own = (self.table.titled(name) for name in names.of_type(type_name))
            named_id = next((column for column in own if column in self.free), None)
        if self.may_infer_keys:
            self.take_usual("graph", names.GRAPH if may_be_set else frozenset())
            self._take_label(self._label_names - {names.plain(type_name)})
        if (key := self.column("id")) is None:
            self.of[key := self._id_by_values(named_id, edge_ids)] = "id"
            self._check_later_id(key, type_name, other_ids)
        if self.may_infer_keys and not self.columns("label") and self._ends_in_class_names():
            self.of[self.free[-1]] = "label"
        return NodeColumns(
            key, self.column("label") if self.options.is_import else None, self.column("graph")
        )

    def _check_later_id(self, key: int, type_name: str, other_ids: Mapping[str, str]) -> None:
        """A later table may call its ids otherwise, but neither row numbers nor another type's will do."""
        table, listed = self.table, self.table.listing([key])
        if other := other_ids.get(names.plain(table.columns[key])):
            raise PGCLError(
                f"{table.name} was given for the type '{type_name}', but {listed} names the ids of "
                f"'{other}'. Give each type its own table, or rename the column."
            )
        is_nameless_now = is_row_counter(table, key) or key in table.added_columns
        is_counter = is_nameless_now and all(row[key].isdecimal() for row in table.sample)
        if is_counter and table.sample and self._fitted_id and not is_nameless(self._fitted_id):
            raise self._lacking_id(f" The numbers in {listed} may only count the rows.")

    @property
    def _fitted_id(self) -> str | None:
        return self.schema.id if self.schema and self.is_fitted else None

    def _lacking_id(self, remark: str = "") -> PGCLError:
        table, title = self.table, self._fitted_id
        if title is None:
            problem = f"{table.name} has no column left to be the id."
            return OptionError(problem, "Name it with --id-column.", "Add a column 'id'.")
        return OptionError(
            f"{table.name} has no column {shown(title)}, which the schema reads as id.{remark}",
            "Add it, or name the ids with --id-column.",
            "Add it, or give the column of ids that name.",
        )

    def usual(self, key: str, titles: frozenset[str]) -> int | None:
        """The one free column that has one of these names."""
        taken = [*self.of, *self._unwanted_neo4j_labels()]
        return self.table.find_by_names(titles, key, f"Name it with --{key}-column.", taken)

    def take_usual(self, key: str, titles: frozenset[str]) -> None:
        if not self.columns(key) and (column := self.usual(key, titles)) is not None:
            self.of[column] = key

    def _take_label(self, titles: frozenset[str]) -> None:
        """Only an import reads labels. Otherwise it is enough that none is taken for something else."""
        if self.options.is_import:
            self.take_usual("label", titles)
        else:
            self.of |= {c: IGNORED for c in self.free if names.plain(self.table.columns[c]) in titles}

    @property
    def _label_names(self) -> frozenset[str]:
        return names.of_labels(self.table.columns)

    def _unwanted_neo4j_labels(self) -> list[int]:
        """`:LABEL` is the class only if it varies and no other column is named like one."""
        table, usual = self.table, self._label_names
        like_labels = [column for column, title in enumerate(table.columns) if names.plain(title) in usual]
        return [
            column
            for column in like_labels
            if table.columns[column].endswith(":LABEL")
            and (len(like_labels) > 1 or self.distinct(column)[0] < 2)
        ]

    def distinct(self, column: int) -> tuple[int, int]:
        """The number of a column's different values, and that of the table's rows."""
        table = self.table
        with table.reading():
            return table.database.run(
                f"SELECT count(DISTINCT {table.text(column)}), count(*) FROM {table.rows}"
            )[0]

    def _id_by_values(self, named: int | None, edge_ids: list[str]) -> int:
        """The `named` column or else the first. A row counter is the id only if no other holds the ids."""
        table, free = self.table, self.free
        if not free:
            raise self._lacking_id()
        counters = [column for column in free if is_row_counter(table, column)]
        others = [column for column in free if column not in counters and column != named]
        if named is not None:
            counters = [named] if counts_rows(table, named) else []
        first = next(iter(others), free[0]) if named is None else named
        if not counters or not others:
            return first
        samples = {column: [row[column] for row in table.sample] for column in (*counters, *others)}
        unique = [c for c in others if len(set(samples[c]) - {""}) >= NEARLY_ALL * len(samples[c])]
        unique = unique[:MAX_ID_CANDIDATES]
        if not unique:
            return counters[0]
        held = dict(zip([*counters, *unique], table.count_held([*counters, *unique], edge_ids), strict=True))
        counter, most = max(counters, key=held.__getitem__), max(held.values())
        if not most:  # nothing tells, as with new nodes that have no edges
            was_counter = self.schema is not None and table.titled(self.schema.id or "") == counter
            return counter if was_counter or first not in unique else first
        holders = [column for column in held if held[column] >= NEARLY_ALL * most]
        rivals = [c for c in holders if c in unique and samples[c] != samples[counter]]
        # A rank holds the same numbers as row numbers do, so it takes a name or the first place to be the id.
        likely = [
            c for c in holders if c in unique and held[c] == most and (c == first or _is_named_id(table, c))
        ]
        if named in holders:
            holders = [counter, *(column for column in likely if column in rivals)]
        elif likely:
            holders = [first] if first in likely else likely
        else:
            holders = [counter, *rivals] if counter in holders else holders
        if len(holders) > 1:
            raise OptionError(
                f"{table.where(0)}: the columns are ambiguous; each of {table.listing(holders)} holds the "
                "ids of the edges.",
                "Name the right one with --id-column.",
                "Delete those that are not the ids.",
            )
        return holders[0]

    def _ends_in_class_names(self) -> bool:
        """With no header, words after nothing but numbers are the class, as in many published sets."""
        table, free = self.table, self.free

        def has_words(column: int) -> bool:
            cells = {row[column] for row in table.sample} - {"", values.NULL}
            return any(re.search(r"[^\W\d_eE]", c) and c.lower() not in values.NO_NUMBER for c in cells)

        if table.has_header or len(free) < 2 or free[-1] != table.used_columns[-1]:
            return False
        last = [row[free[-1]] for row in table.sample]
        are_names = len(set(last)) < len(last) and max(len(cell.split()) for cell in last) <= 4
        return are_names and has_words(free[-1]) and not any(map(has_words, free[:-1]))

    def find_kinds(self, nodes: Nodes | None) -> None:
        """Gives every other column its role, and finds how the numbers are written. Edges have no `nodes`."""
        table, options, schema = self.table, self.options, self.schema
        is_partial = self.is_schema_partial or options.infers_unlisted
        infers = schema is None or (is_partial and not self.is_fitted)
        if infers:
            self._leave_out_by_name()
        if infers and nodes is not None:
            self.of |= dict.fromkeys(self._label_copies(nodes), "left out: repeats the label")
        unsettled = [column for column in range(len(table.columns)) if column not in self.of]
        if not infers:
            self.of, unsettled = self.of | dict.fromkeys(unsettled, UNLISTED), []
        self.inferred = unsettled
        named = {column for column in unsettled if _is_named_like_text(table.columns[column])}
        surveyed = sorted(unsettled + self.columns(NUMBER))
        surveys = survey_columns(table, surveyed, self._dated if self.is_fitted else set(surveyed) - named)
        dated, unread = settle_dates(table, surveys, options, self._dated, not self.is_fitted)
        for column, problem in unread.items():
            if column not in unsettled:
                raise PGCLError(problem)
            say(f"Warning: {problem} Until then, the column is not read as dates.")
            if not surveys[column].misfits[surveys[column].best_notation]:
                self.of[column] = UNREAD_DATES
        for column in unsettled:
            if not surveys[column].filled:
                self.of[column] = "left out: empty"
            elif surveys[column].is_mostly_numbers and column not in named and column not in unread:
                self.of[column] = self._role_of_numbers(column, surveys[column], nodes is None)
        for column, survey in survey_texts(table, [column for column in unsettled if column not in self.of]):
            self.of[column] = (_role_of_text if nodes else _role_of_edge_text)(table.columns[column], survey)
            if self.of[column] == IDENTIFYING and names.MAYBE_SECRET.search(names.plain(table.title(column))):
                self._leave_out_secret(column)
        numbers = {column: surveys[column] for column in self.columns(NUMBER) if column not in dated}
        # Commas part a vector's numbers, so those have a dot whatever the table's other numbers have.
        items = {
            c: "." for c in numbers if VECTOR_ITEM.fullmatch(table.columns[c]) and not numbers[c].misfits["."]
        }
        numbers = {column: survey for column, survey in numbers.items() if column not in items}
        remedy = "" if self.is_fitted else ", or name the column with --categories, --text or --ignore"
        usual = schema.decimal if schema else None
        self.notations = settle_notations(table, numbers, options, usual, self.is_fitted, remedy)
        self.decimal = decimal_of(numbers, self.notations) or options.decimal or usual
        self.notations |= dated | items
        if nodes is None or nodes.is_set:  # the answers are not for the table's rows
            return
        self.find_shown((self.columns(IDENTIFYING) + self.columns(TEXT))[:MAX_SHOWN])

    def _role_of_numbers(self, column: int, survey: ColumnSurvey, is_of_edges: bool) -> str:
        """A bad cell in a `NUMBER` stops the import. A database is hard to mend, so there it only warns."""
        misfits, is_of_database = survey.misfits[survey.best_notation], self.options.infers_unlisted
        if (is_of_edges or is_of_database) and misfits >= FEW_VALUES > self.distinct(column)[0]:
            return CATEGORY  # such as places in a race, and R for retired
        if not (misfits and is_of_database):
            return NUMBER
        problem = misfit(self.table, column, survey, survey.best_notation)
        say(f"Warning: {problem} Mend or empty the cell. Until then, the column is left out.")
        return "left out: numbers that could not be read"

    def _leave_out_by_name(self) -> None:
        table, label_names = self.table, self._label_names
        for column, title in enumerate(table.columns):
            if names.plain(title) in label_names:
                self.of.setdefault(column, "left out: named like a label")
            elif is_row_counter(table, column) or (names.plain(title) == "id" and counts_rows(table, column)):
                self.of.setdefault(column, NAMELESS)
            elif column not in self.of and names.SECRET.search(names.plain(title)):
                self._leave_out_secret(column)

    def _leave_out_secret(self, column: int) -> None:
        self.leave_out(column, "left out: named like a secret", "it is named like a secret")

    def leave_out(self, column: int, role: str, reason: str) -> None:
        table, self.of[column] = self.table, role
        table.notes += (
            f"{table.name}: {table.listing([column])} was left out, as {reason}. "
            "To keep it, give its kind in a file for --schema.",
        )

    def _label_copies(self, nodes: Nodes) -> list[int]:
        """The free columns that have one value for each class, and another for each other class."""
        table, label = self.table, self.column("label")
        if label is None:
            return []
        rows = [row for row in table.sample if row[label] and row[label].lower() not in values.NO_NUMBER]
        num_classes = len({row[label] for row in rows})
        suspects = [
            c for c in self.free if len({(row[label], row[c]) for row in rows if row[c]}) <= num_classes
        ]
        if not suspects:
            return []
        bounds = (f"[min({table.text(column)}), max({table.text(column)})]" for column in suspects)
        with table.reading():
            classes = table.database.run(
                f"SELECT count(DISTINCT instance), {', '.join(bounds)} FROM {table.numbered_rows} JOIN "
                f"(SELECT ordinal, instance, label FROM {nodes.rows} WHERE label NOT NULL) USING (ordinal) "
                "GROUP BY label"
            )
        sizes = [size for size, *_ in classes]
        if sum(sizes) - max(sizes, default=0) < MIN_COPY_ROWS or sum(sizes) < 2 * len(sizes):
            return []
        return [
            column
            for place, column in enumerate(suspects, 1)
            if len({row[place][0] for row in classes if row[place][0] == row[place][1]} - {None})
            == len(classes)
        ]

    def find_shown(self, usual: list[int]) -> None:
        """Chooses the columns to show beside an id: the option's, the schema's, or else the `usual`."""
        table, label = self.table, self.column("label")
        chosen = select(table, self.options.show, "--show")
        if label in chosen:
            raise PGCLError(f"{table.name}: --show cannot name the label column, {table.listing([label])}.")
        if self.schema is not None and (self.schema.show or not self.options.infers_unlisted):
            usual = [column for title in self.schema.show if (column := table.titled(title)) is not None]
        self.shown = sorted(set(chosen or usual) - set(self.columns(*KEYS)))

    def to_schema(self, type_name: str) -> NodeSchema:
        table = self.table
        keys = {key: table.title(column) for key in KEYS for column in self.columns(key)}
        kinds = {
            table.title(column): self.kind(column)
            for column in table.used_columns
            if self.of.get(column) not in KEYS and column not in table.added_columns
        }
        shown_titles = list(map(table.title, self.shown))
        content = {"type": type_name, "decimal": self.decimal, "columns": _with_vectors(kinds)}
        return NodeSchema.model_validate(keys | content | {"show": shown_titles})

    def kind(self, column: int) -> str:
        """As a schema has it."""
        role, notation = self.of.get(column), self.notations.get(column)
        if role == NUMBER and (column in self._dated or notation in dates.NOTATIONS):
            has_order = notation in dates.ORDERS.values()
            return DATE_KINDS[notation if notation and has_order else self._dated.get(column, dates.SPELLED)]
        return role if role in FEATURES else "identifying" if role == IDENTIFYING else "ignored"


def _with_vectors(kinds: dict[str, str]) -> dict[str, str]:
    """The numbers `name[1]`, `name[2]` and so on become one entry, if all are of one kind."""
    vector_of = {title: found[1] for title in kinds if (found := VECTOR_ITEM.fullmatch(title))}
    found_kinds: dict[str, set[str]] = {}
    for title, name in vector_of.items():
        found_kinds.setdefault(name, set()).add(kinds[title])
    whole = {
        name: "vector" if own == {NUMBER} else "ignored"
        for name, own in found_kinds.items()
        if own in ({NUMBER}, {"ignored"}) and name not in kinds and f"{name}[1]" in kinds
    }
    entries = ((vector_of.get(title, title), title) for title in kinds)
    return dict((name, whole[name]) if name in whole else (title, kinds[title]) for name, title in entries)


def _is_named_id(table: Table, column: int) -> bool:
    return bool(names.ENDS_IN_ID.search(table.columns[column]))


def _is_named_like_text(title: str) -> bool:
    is_id = names.ENDS_IN_ID.search(names.bare(title))
    return bool(is_id) or names.plain(title) in names.ID | names.DESCRIPTION | names.TEXT


def _role_of_text(title: str, survey: TextSurvey) -> str:
    def repeat(distinct: int, filled: int) -> bool:
        return 2 * distinct <= filled or distinct < min(filled, FEW_VALUES)

    if survey.looks_like_dates:
        return UNREAD_DATES
    if names.plain(title) in names.DESCRIPTION - {"title"}:
        return IDENTIFYING
    if names.plain(title) in names.TEXT:
        return TEXT
    if survey.looks_like_lists and 2 * survey.distinct_items <= survey.items:
        return TAGS
    if survey.mean_words >= MIN_MEAN_WORDS:
        return TEXT
    return CATEGORY if repeat(survey.distinct, survey.filled) else IDENTIFYING


def _role_of_edge_text(title: str, survey: TextSurvey) -> str:
    """Names and addresses repeat from edge to edge, as categories do. Short phrases may be categories."""
    role, is_named = _role_of_text(title, survey), _is_named_like_text(title)
    if role in (TEXT, TAGS):
        is_phrase = not is_named and 2 * survey.distinct <= survey.filled and survey.distinct < FEW_VALUES
        role = CATEGORY if is_phrase else role
    is_many = survey.distinct > (FEW_VALUES if is_named else MANY_VALUES)
    return (
        IDENTIFYING if role == CATEGORY and (is_many or names.PERSONAL.search(names.plain(title))) else role
    )
