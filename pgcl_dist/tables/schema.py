"""The schema: what each column of a graph's tables is for. A store keeps it as `schema.yaml`.

An import decides it once, and every later table is read against it. Columns go by their titles.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.labels import FORMAT as LABELS_FORMAT
from pgcl_dist.graph.labels import VERSION as LABELS_VERSION
from pgcl_dist.graph.relations import Relation
from pgcl_dist.graph.store import PREPARATION
from pgcl_dist.storage.manifests import read_manifest
from pgcl_dist.tables.classes import doubtful_classes
from pgcl_dist.tables.ids import is_row_counter
from pgcl_dist.tables.reading import dates, names
from pgcl_dist.tables.reading.table import Table, shown

FORMAT, VERSION, SCHEMA_FILE = "schema", 1, "schema.yaml"
PREPARATION_FORMAT, PREPARATION_VERSION, PREPARATION_FILE = "feature preparation", 2, "preparation.json"
HEADING = """\
# What each column is for. To change it, edit a copy and pass that to `pgcl import --schema`.
# Kinds of column: number, date, date dmy, date mdy, vector, category, tags, text, identifying, ignored.
"""

Kind = Literal[
    "number", "date", "date dmy", "date mdy", "vector", "category", "tags", "text", "identifying", "ignored"
]
LEFT_OUT = ("identifying", "ignored")
TimeFormat = Literal[
    "date", "date dmy", "date mdy", "yyyymmdd", "yymmdd", "unix s", "unix ms", "unix us", "unix ns", "number"
]
DATE_KINDS = {dates.SPELLED: "date"} | {notation: f"date {order}" for order, notation in dates.ORDERS.items()}
DecimalMark = Literal[".", ",", "either"]
"""With "either", the tables' mark is not known, and a dot that could be a decimal mark is one."""
Titles = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class NodeSchema(_Section):
    """The table of one type of node, or of molecules. Without a table, only `type` is set."""

    type: str = ""
    id: str | None = None
    label: str | None = None
    graph: str | None = None
    """In a set of graphs, the column that says which one a node belongs to."""
    molecule: str | None = None
    """The column of SMILES."""
    time: str | None = None
    """The column that says from when a node exists. It is a feature too if `columns` lists it as one."""
    time_format: TimeFormat | None = None
    """None is told from the values."""
    decimal: DecimalMark | None = None
    columns: dict[str, Kind] = {}
    """The kind of each other column. One that is not listed is left out."""
    show: list[str] = []
    """The columns that are shown beside the id."""


class EdgeSchema(_Section):
    """The tables of one relation."""

    relation: str = ""
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    relation_column: str | None = None
    graph: str | None = None
    time: str | None = None
    time_format: TimeFormat | None = None
    decimal: DecimalMark | None = None
    columns: dict[str, Kind] = {}
    """The kind of each other column. Numbers, dates and categories are kept with each event."""
    directed: bool | None = None
    """None is told from the edges."""
    count_repeats: bool | None = None
    """Without a weight column: whether an edge that is listed twice weighs two."""

    def as_written(self, relation: Relation, keeps_weight: bool) -> Self:
        """With the direction and the weights that the edges proved to have."""
        told: dict[str, Any] = {
            "directed": relation.is_directed if relation.source == relation.target else None
        }
        if self.weight is None and self.count_repeats is None:
            told["count_repeats"] = bool(relation.is_weighted)
        elif not (relation.is_weighted or keeps_weight):  # every weight was 1, so later tables need none
            told |= {"weight": None, "decimal": None}
        return self.model_copy(update=told)


class Reference(_Section):
    """A foreign key: the `columns` of one table point at a row of `table`."""

    columns: Titles
    table: str
    to: Titles = []
    """The columns of `table` that they match, if not its key."""
    through: str | None = None
    """Another table that the row points at. It has those of `columns` that the row lacks."""


class TableSchema(_Section):
    """The keys of one table of a database. Its type or relation has an entry of its own."""

    name: str
    key: Titles = []
    """Without one, the rows are numbered."""
    references: list[Reference] = []
    is_relation: bool = False
    """Whether each row is an edge between the two rows that it points at, and not a node."""


class Schema(_Section):
    """A graph without types has one entry in each list, whose name is empty."""

    tables: list[TableSchema] = []
    """Of a database. The types, the relations, and the columns of their ids and ends follow from these."""
    nodes: list[NodeSchema] = []
    edges: list[EdgeSchema] = []
    keep_label: list[str] = []
    """Labels that are each a class of their own, though they look missing or like another's spelling."""
    events: bool = False
    """Whether the store keeps events and raw columns even if no table has times, and no edge a column."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        types, relations = [each.type for each in self.nodes], [each.relation for each in self.edges]
        if len(set(types)) < len(types) or len(set(relations)) < len(relations):
            raise ValueError("a type or a relation is listed twice")
        if len({type_name(each.name) for each in self.tables}) < len(self.tables):
            raise ValueError("a table is listed twice")
        return self

    def of_type(self, name: str) -> NodeSchema:
        return next((each for each in self.nodes if each.type == name), NodeSchema(type=name))

    def id_titles(self, type_name: str) -> set[str]:
        """The plain titles that mean this type's ids and no other's."""
        own = self.of_type(type_name)
        title = own.graph or own.id
        others = {names.plain(each.id) for each in self.nodes if each.id and each.type != type_name}
        stored = set() if title is None or is_nameless(title) else {names.plain(title)} - others - {"id"}
        return set(map(names.plain, names.of_type(type_name))) | (stored - names.ID if type_name else stored)

    def other_ids(self, type_name: str) -> dict[str, str]:
        """For each of the `id_titles` of the other types, that type."""
        others = [each.type for each in self.nodes if each.type != type_name]
        return {title: name for name in others for title in self.id_titles(name) - self.id_titles(type_name)}

    def of_relation(self, title: str) -> EdgeSchema:
        return next((each for each in self.edges if each.relation == title), EdgeSchema(relation=title))

    def keeping(self, labels: Iterable[str]) -> Self:
        return self.model_copy(update={"keep_label": sorted({*self.keep_label, *labels})})

    @property
    def has_events(self) -> bool:
        has_columns = any(kind not in LEFT_OUT for each in self.edges for kind in each.columns.values())
        return (
            self.events or has_columns or any(each.time for own in (self.nodes, self.edges) for each in own)
        )

    @property
    def time_formats(self) -> set[str | None]:
        return {each.time_format for own in (self.nodes, self.edges) for each in own}

    @property
    def is_of_molecules(self) -> bool:
        return any(each.molecule for each in self.nodes)

    @property
    def is_graph_set(self) -> bool:
        return self.is_of_molecules or any(
            each.graph for tables in (self.nodes, self.edges) for each in tables
        )

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "format_version": VERSION, **self.model_dump(exclude_defaults=True)}

    def to_yaml(self) -> str:
        return HEADING + yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a YAML file, which a user may have edited."""
        try:
            content = yaml.load(path.read_bytes(), _UniqueKeyLoader)
        except (OSError, yaml.YAMLError) as error:
            raise PGCLError(f"The schema {path} cannot be read: {' '.join(str(error).split())}") from error
        if not isinstance(content, dict) or content.pop("format", FORMAT) != FORMAT:
            raise PGCLError(f"{path} is not a schema. `pgcl import --dry-run` prints one.")
        if (version := content.pop("format_version", VERSION)) != VERSION:
            raise PGCLError(f"{path} has format version {version}, not {VERSION}. Upgrade pgcl_dist.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "extra_forbidden":
                raise PGCLError(f"{path}: {_unknown_key(problem['loc'])}") from error
            place = ".".join(map(str, problem["loc"])) or "the schema"
            raise PGCLError(f"{path}: {place} is wrong. {problem['msg']}.") from error


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML itself takes the last value of a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} repeats the key {shown(key.value)}. Keep one of the two.")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _unknown_key(location: tuple[int | str, ...]) -> str:
    *above, key = location
    lists: dict[int | str, type[_Section]] = {"nodes": NodeSchema, "edges": EdgeSchema}
    lists |= {"tables": TableSchema, "references": Reference}
    section = lists[above[-2]] if above else Schema
    place = f"entry {int(above[1]) + 1} under '{above[0]}'" if above else "the schema"
    advice = (
        did_you_mean(str(key), section.model_fields) or f" It may have {', '.join(section.model_fields)}."
    )
    return f"{place} has the unknown key {shown(key)}.{advice}"


def type_name(table: str) -> str:
    """A database's name for a table or a column, less the signs that no type or relation may have."""
    return "".join(c if c.isprintable() and c not in ":/=" else "_" for c in table)


def is_nameless(title: str) -> bool:
    """Whether a schema's `title` is that of row numbers, or of a column without a name."""
    return names.is_row_counter(title) or bool(re.fullmatch(r"the index|column \d+", title))


def column_as_before(table: Table, title: str) -> int | None:
    """The column of a later table that has a schema's `title`.

    A title such as `Unnamed: 0` finds none: the later table may have row numbers where the first had ids.
    """
    column = table.titled(title)
    return None if column is None or is_row_counter(table, column) else column


def preparation_folder(folder: Path) -> Path | None:
    """Of a store or an encoder, or `folder` itself if it is one. A graph that was not imported has none."""
    return next((own for own in (folder, folder / PREPARATION) if (own / PREPARATION_FILE).is_file()), None)


def stored_classes(folder: Path) -> list[str]:
    """The names of a store's classes. An encoder has none."""
    path = folder / "labels.json"
    return read_manifest(path, LABELS_FORMAT, LABELS_VERSION)["class_names"] if path.is_file() else []


def load_schema(folder: Path) -> Schema:
    """That of a store or an encoder. It lists no table if the graph was not imported."""
    schema = Schema()
    if (own := preparation_folder(folder)) is not None:
        content = read_manifest(own / PREPARATION_FILE, PREPARATION_FORMAT, PREPARATION_VERSION).get("schema")
        schema = Schema.read(own / SCHEMA_FILE) if content is None else Schema.model_validate(content)
    # Whatever is a class of the store stays one, however it got there.
    return schema.keeping(doubtful_classes(stored_classes(folder)))
