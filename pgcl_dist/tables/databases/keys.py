"""The keys of a database's tables: the declared ones, or those that names suggest and values confirm."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pgcl_dist.errors import PGCLError
from pgcl_dist.tables.databases import key_names
from pgcl_dist.tables.databases.catalog import Declared
from pgcl_dist.tables.databases.key_names import Naming, is_code, is_id, naming
from pgcl_dist.tables.databases.references import Pointer, Tables
from pgcl_dist.tables.databases.rows import Rows
from pgcl_dist.tables.reading import names
from pgcl_dist.tables.schema import Reference, TableSchema

NEARLY_ALL = 0.9  # of a column's values must be found, where its name alone leaves a doubt
MAX_KEY_COLUMNS = 5


@dataclass
class KeySearch:
    """`ignored` are the titles of each table that the user has left out, and `times` those of its times."""

    rows: Mapping[str, Rows]
    declared: Mapping[str, Declared]
    ignored: Mapping[str, set[str]]
    times: Mapping[str, list[str]]
    notes: list[str]
    keys: dict[str, list[str]] = field(init=False, default_factory=dict)
    references: dict[str, list[Reference]] = field(init=False, default_factory=dict)

    def run(self) -> list[TableSchema]:
        """Single ids come first, as a table that only joins others needs no key of its own."""
        for name in self.rows:
            self.keys[name], self.references[name] = self.declared[name].key, list(self._declared_of(name))
        self._key_by_declared_targets()
        self._take({name: self._own_id(name) for name in self.rows if not self.keys[name]})
        for name in self.rows:
            for title in self._free(name):
                self._point(name, title)
        shared = {name: self._shared_key(name) for name in self.rows if not self.keys[name]}
        self._take(shared)
        for name in sorted(self.rows, key=lambda name: not self.keys[name]):
            self._point_by_shared_names(name)
        for name in self.rows:
            self._point_through(name)
            self._drop_implied(name)
            self._explain_unused(name)
        for name in shared.keys() - {each.table for own in self.references.values() for each in own}:
            if not any(naming(title, name) for title in self.keys[name]):
                self.keys[name] = []  # its rows may differ by chance, and nothing needs them to
        return self._tables().listed

    def _tables(self) -> Tables:
        listed = [TableSchema(name=n, key=self.keys[n], references=self.references[n]) for n in self.rows]
        return Tables(listed, self.rows)

    def _declared_of(self, name: str) -> Iterator[Reference]:
        seen = []
        for each in self.declared[name].references:
            if each.table in self.rows and self.ignored[name].isdisjoint(each.columns):
                key = self.declared[each.table].key
                pairs = dict(zip(map(names.plain, each.to), each.columns, strict=False))
                if sorted(pairs) == sorted(map(names.plain, key)) and key:
                    each = Reference(columns=[pairs[names.plain(title)] for title in key], table=each.table)
                if each not in seen:
                    seen.append(each)
                    yield each

    def _key_by_declared_targets(self) -> None:
        """A table without a primary key goes by the columns that others are declared to point at."""
        for each in (each for own in self.references.values() for each in own if not self.keys[each.table]):
            self.keys[each.table] = each.to

    def _titles(self, name: str) -> list[str]:
        rows = self.rows[name]
        return [title for title in map(rows.title, rows.used_columns) if title not in self.ignored[name]]

    def _free(self, name: str) -> list[str]:
        """The columns that point at nothing yet."""
        taken = {names.plain(title) for each in self.references[name] for title in each.columns}
        return [title for title in self._titles(name) if names.plain(title) not in taken]

    def _is_key(self, name: str, titles: Sequence[str]) -> bool:
        return self.rows[name].is_key(self.rows[name].find(titles))

    def _named_ids(self, name: str) -> list[str]:
        """`id`, or `customer_id` of `customers`."""
        titles = self._titles(name)
        return [t for t in titles if names.plain(t) == "id"] + [
            t for t in titles if naming(t, name) == Naming.SURE
        ]

    def _own_id(self, name: str) -> list[str]:
        titles, others = self._titles(name), [other for other in self.rows if other != name]
        if not (candidates := self._named_ids(name)):
            candidates = [title for title in titles if naming(title, name) == Naming.LOOSE and is_code(title)]
            candidates += [
                title
                for title in titles[:1]
                if (is_id(title) or self._is_named(name, Naming.LOOSE))
                and key_names.stem(title) not in key_names.ROLES
                and not any(naming(title, other) >= Naming.LOOSE for other in others)
            ]
        return next(([title] for title in candidates if self._is_key(name, [title])), [])

    def _shared_key(self, name: str) -> list[str]:
        """Columns that another table has too, with the table's own ids, if they tell its rows apart."""
        rows, own = self.rows[name], self._named_ids(name)
        titles = [title for title in self._titles(name) if not _has_fractions(rows, title)]
        candidates = []
        for other in (self.rows[other] for other in self.rows if other != name):
            shared = [title for title in titles if other.titled(title) is not None or title in own]
            candidates += [[title for title in shared if is_code(title)], shared]
        for key in sorted(candidates, key=lambda key: (not all(map(is_code, key)), len(key))):
            if len(key) <= MAX_KEY_COLUMNS and self._names_a_thing(name, key) and self._is_key(name, key):
                while len(key) > 1 and not is_code(key[-1]) and self._is_key(name, key[:-1]):
                    key = key[:-1]
                return key if self._names_a_thing(name, key) else []
        return []

    def _names_a_thing(self, name: str, key: list[str]) -> bool:
        """Not if it is only other tables' ids and a time, which any two tables of events or labels share."""
        own = set(key) & set(self._free(name)) - (set(self.times[name]) if len(key) > 1 else set())
        return not (key_names.GENERIC | names.LABEL | {"split"}).issuperset(map(names.plain, own))

    def _take(self, found: dict[str, list[str]]) -> None:
        """Of several tables with the same key, one keeps it. The others will point at that one."""
        self.keys |= found
        self.keys |= {name: [] for name, key in found.items() if key and self._owner(key) not in (name, None)}

    def _owner(self, key: list[str]) -> str | None:
        """The table that has this key by the best right. None if the key's name could mean anything."""
        wanted = set(map(names.plain, key))

        def right(name: str) -> tuple:
            rows = self.rows[name]
            is_named = any(key_names.stem(title) in names.plain(name) for title in key if is_id(title))
            has_labels = not names.LABEL.isdisjoint(map(names.plain, rows.columns))
            best_name = max(naming(title, name) for title in key)
            return (
                best_name,
                bool(self.declared[name].key),
                is_named,
                rows.count,
                -has_labels,
                len(rows.columns),
            )

        holders = [name for name, own in self.keys.items() if set(map(names.plain, own)) == wanted]
        return None if wanted <= key_names.GENERIC else max(holders, key=right, default=None)

    def _share(self, name: str, reference: Reference) -> float:
        return Pointer(self._tables(), name, reference).match().share

    def _point(self, name: str, title: str) -> None:
        """A sure name makes a key whatever its values, which are checked later. Others need nearly all."""
        scored = [
            (sureness, self._share(name, reference), -place, reference)
            for place, (sureness, reference) in enumerate(self._by_name(name, title))
        ]
        fitting = [each for each in scored if each[0] == Naming.SURE or each[1] >= NEARLY_ALL]
        if fitting and self.rows[name].first_cells(title):
            self.references[name].append(max(fitting)[-1])
        elif reference := self._by_values(name, title):
            self.references[name].append(reference)

    def _by_name(self, name: str, title: str) -> Iterator[tuple[Naming, Reference]]:
        is_own_key = self.keys[name] == [title]
        for other, key in ((other, key) for other, key in self.keys.items() if len(key) == 1):
            sureness = naming(title, other)
            if other != name and names.plain(title) == names.plain(key[0]) and self._owner(key) == other:
                sureness = Naming.SURE if is_id(title) else max(sureness, Naming.LOOSE)
            if other == name and sureness == Naming.AT_END and not is_own_key:
                yield sureness, Reference(columns=[title], table=other)
            if other == name or sureness <= (Naming.AT_END if is_own_key else Naming.NONE):
                continue
            twin = self.rows[other].titled(title)
            if (
                twin is not None
                and twin != self.rows[other].titled(key[0])
                and self.rows[other].is_key([twin])
            ):
                yield sureness, Reference(columns=[title], table=other, to=[self.rows[other].title(twin)])
            elif is_code(title) or not self._may_be_a_measure(name, title, other):
                yield sureness, Reference(columns=[title], table=other)

    def _may_be_a_measure(self, name: str, title: str, other: str) -> bool:
        """A `rating` from 1 to 5 is also found among the ids of `ratings`."""
        rows, (column,) = self.rows[name], self.rows[name].find([title])
        few = min(rows.count, self.rows[other].count) / 4
        return _are_numbers(rows, title) and rows.count_distinct(column) < few

    def _by_values(self, name: str, title: str) -> Reference | None:
        """For `sender_id`: the only table that has its values. Numbers also need the name of a role."""
        role = key_names.stem(title)
        is_evidence = role in key_names.ROLES or (is_id(title) and not _are_numbers(self.rows[name], title))
        if not is_evidence or self.keys[name] == [title]:
            return None
        tables = [other for other, key in self.keys.items() if len(key) == 1]
        tables = [other for other in tables if other != name or role in key_names.OWN_TABLE]
        fitting = [t for t in tables if self._share(name, Reference(columns=[title], table=t)) >= NEARLY_ALL]
        # Small numbers fit the ids of many tables. People are in one that other tables name.
        for narrowed in (fitting, [t for t in fitting if t == name], list(filter(self._is_named, fitting))):
            if len(narrowed) == 1:
                return Reference(columns=[title], table=narrowed[0])
        return None

    def _is_named(self, name: str, least: Naming = Naming.SURE) -> bool:
        """Whether a column of another table is named after this one."""
        titles = (title for other in self.rows if other != name for title in self._titles(other))
        return any(naming(title, name) >= least for title in titles)

    def _point_by_shared_names(self, name: str) -> None:
        rows, free = self.rows[name], self._free(name)
        for other, key in self.keys.items():
            columns = [column for title in key if (column := rows.titled(title)) is not None]
            titles = list(map(rows.title, columns))
            if other == name or len(titles) < len(key) or not set(titles) & set(free):
                continue
            if self._owner(key) == other and self.ignored[name].isdisjoint(titles):
                reference = Reference(columns=titles, table=other)
                if self._share(name, reference) >= NEARLY_ALL:
                    self.references[name].append(reference)

    def _point_through(self, name: str) -> None:
        """A table may have only a part of a key, and leave the rest to a row that it points at."""
        rows = self.rows[name]
        for other, key in self.keys.items():
            own = [rows.title(column) for title in key if (column := rows.titled(title)) is not None]
            lacking = [title for title in key if rows.titled(title) is None]
            if not (lacking and any(is_id(title) and title in self._free(name) for title in own)):
                continue
            for middle in [each.table for each in self.references[name] if each.through is None]:
                if middle not in (name, other) and None not in map(self.rows[middle].titled, lacking):
                    reference = Reference(columns=key, table=other, through=middle)
                    if self._owner(key) == other and self._share(name, reference) >= NEARLY_ALL:
                        self.references[name].append(reference)
                        break

    def _drop_implied(self, name: str) -> None:
        """A registration that names a student's course as well has that from the student."""
        own, middles = self.references[name], {each.through for each in self.references[name]}

        def is_implied(each: Reference) -> bool:
            wider = (other for other in own if set(each.columns) < set(other.columns))
            return any(further.table == each.table for w in wider for further in self.references[w.table])

        kept = {*middles, *(each.table for each in self.declared[name].references)}
        self.references[name] = [
            e for e in own if len(e.columns) == 1 or e.table in kept or not is_implied(e)
        ]

    def _explain_unused(self, name: str) -> None:
        rows = self.rows[name]
        for title in (title for title in self._free(name) if is_id(title) and title not in self.keys[name]):
            if naming(title, name) == Naming.SURE or names.plain(title) == "id":
                continue
            if not rows.first_cells(title):
                continue
            for other in (other for other in self.rows if naming(title, other) == Naming.SURE):
                for own in self._named_ids(other)[:1]:
                    columns = self.rows[other].find([own])
                    problem = self.rows[other].first_repeat(columns)
                    problem = problem or f"{self.rows[other].name}: a row has no {own}"
                    raise PGCLError(
                        f"{problem}, so {name}.{title} cannot point at one row. Keep one row for each id, or "
                        f"leave the key out with --ignore {name}.{title}."
                    )
            self.notes.append(
                f"{name}.{title} is named like a key, but no single table matches it. If it is a key, "
                "add it to the table's references in the schema."
            )


def _are_numbers(rows: Rows, title: str) -> bool:
    return all(re.fullmatch(r"-?\d+(\.0)?", cell) for cell in rows.first_cells(title) if cell[0] != "\\")


def _has_fractions(rows: Rows, title: str) -> bool:
    (column,) = rows.find([title])
    return any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", row[column]) for row in rows.sample)
