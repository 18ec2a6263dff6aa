"""What the tables of an import are of: which relation, and which type of node."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.graph.node_types import check_name
from pgcl_dist.graph.relations import Relation
from pgcl_dist.tables.reading.sources import Source, each_source, existing_file, is_path, names_files

UNTYPED = Relation(is_directed=None, is_weighted=None)


@dataclass(frozen=True)
class GraphTables:
    """A graph without types has one type and one relation, whose names are empty."""

    edges: dict[Relation, Source]
    """None where a known relation gets no edges."""
    nodes: dict[str, Source]
    features: dict[str, Source]

    @property
    def types(self) -> list[str]:
        return _types_of(list(self.edges))

    @property
    def is_typed(self) -> bool:
        return self.types != [""]

    @classmethod
    def of(
        cls,
        edges: Mapping[str, Source],
        nodes: Source,
        features: Source,
        known: Sequence[str] = (),
        usual_type: str = "",
        flag: Callable[[str], str] = "--{}".format,
    ) -> "GraphTables":
        """`known` are the titles of the only relations that there may be. They need not all be given."""
        given = {known[0]: edges[""]} if list(edges) == [""] and len(known) == 1 else edges
        relations: dict[Relation, Source] = {_relation(title): None for title in known}
        for key, source in given.items():
            relation = _relation(key)
            if known and relation not in relations:
                raise _unknown_relation(relation.title, known, flag("edges"))
            relations[relation] = _together(relations.get(relation), source)
        types = _types_of(list(relations))
        usual_type = types[0] if len(types) == 1 else usual_type
        return cls(
            dict(sorted(relations.items(), key=lambda item: item[0].title)),
            _by_type(nodes, flag("nodes"), types, usual_type),
            _by_type(features, flag("features"), types, usual_type),
        )


def edges_by_name(edges: Source, option: str) -> dict[object, Source]:
    """Under the names that the user gave them, or else under the empty one."""
    return _by_name(edges, option, _is_of_relations(edges))


def _types_of(relations: list[Relation]) -> list[str]:
    return sorted({name for relation in relations for name in (relation.source, relation.target)})


def _relation(key: object) -> Relation:
    return UNTYPED if key == "" else Relation.named(key)


def _together(first: Source, second: Source) -> Source:
    return second if first is None else [*each_source(first, True), *each_source(second, True)]


def _is_of_relations(edges: Source) -> bool:
    """A dict may also be the edges themselves, from source to target."""
    if not isinstance(edges, Mapping):
        return False
    return _holds_tables(edges) or any(
        (isinstance(key, tuple) or ":" in str(key))
        and (isinstance(value, list) or (isinstance(value, str) and Path(value).suffix[1:].isalpha()))
        for key, value in edges.items()
    )


def _holds_tables(source: Source) -> bool:
    return isinstance(source, Mapping) and any(
        getattr(value, "ndim", 0) == 2
        or isinstance(value, os.PathLike | Mapping)
        or hasattr(value, "columns")
        for value in source.values()
    )


def _by_name(
    source: Source, option: str, is_dict_of_names: bool, may_be_ids: bool = False
) -> dict[object, Source]:
    """Files may be written `NAME=FILE`. Without names, everything is under the empty one."""
    if source is None:
        return {}
    if is_dict_of_names:
        return {name: _with_paths(own) for name, own in source.items() if own is not None}
    files = each_source(source, text_is_path=not may_be_ids)
    if not (all(map(is_path, files)) and any("=" in str(file) for file in files)):
        return {"": source}
    named: dict[object, list[Path]] = {}
    for file in files:
        name, _, rest = str(file).partition("=")
        has_name = name and rest and names_files(rest) and not names_files(file)
        path = rest if has_name else file
        named.setdefault(name if has_name else "", []).append(
            Path(path) if names_files(path) else existing_file(path)
        )
    if "" in named and len(named) > 1:
        raise PGCLError(
            f"{option} {named[''][0]} names no type, and other files do. Write TYPE=FILE for all."
        )
    return dict(named)


def _with_paths(source: Source) -> Source:
    sources = [Path(each) if isinstance(each, str) else each for each in each_source(source, True)]
    return sources if len(sources) > 1 else sources[0]


def _by_type(source: Source, option: str, types: list[str], usual_type: str) -> dict[str, Source]:
    is_typed = types != [""]
    is_dict_of_names = isinstance(source, Mapping) and (is_typed or _holds_tables(source))
    given = _by_name(source, option, is_dict_of_names, may_be_ids=option.endswith("nodes") and not is_typed)
    if list(given) == [""]:
        if is_typed and not usual_type:
            raise PGCLError(
                f"Say which type {option} is for, as in {option} {types[0]}=FILE. "
                f"The types are {', '.join(types)}."
            )
        return {usual_type: given[""]}
    for name in given:
        check_name(name)
        if not is_typed:
            raise PGCLError(
                f"{option} names the type '{name}', and the edges have no types. Name those of their two "
                f"ends, as in {name}:{name}=FILE."
            )
        if name not in types:
            raise PGCLError(
                f"{option} names the type '{name}', which no relation has.{did_you_mean(str(name), types)} "
                f"The types are {', '.join(types)}."
            )
    return {str(name): own for name, own in given.items()}


def _unknown_relation(title: str, known: Sequence[str], option: str) -> PGCLError:
    if not known[0]:
        return PGCLError(f"{option} names the relation {title}, and the graph that it must fit has no types.")
    problem = f"The graph has no relation {title}.{did_you_mean(title, known)}"
    return PGCLError(
        f"{problem if title else f'Say which relation {option} is for, as in {option} {known[0]}=FILE.'} "
        f"Its relations are {', '.join(known)}."
    )
