"""Named columns that summarise what had happened to a node before some time.

Each path of relations gives a count, the times since its first and last event, and statistics of the columns
of its last edge and of the node that it ends at. `Summaries.fit` chooses the paths, the categories and the
half-lives from the past alone. They are kept by name, so they apply to a later store too.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import (
    Moments,
    Path,
    Reached,
    events_of,
    pieces,
    reach,
    relation_of,
    steps_from,
)
from pgcl_dist.graph.events import DAY, Columns, is_later
from pgcl_dist.graph.ids import ids_of
from pgcl_dist.graph.relations import DirectedRelation
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.ops.jit import kernel
from pgcl_dist.ops.rows import sample_ids
from pgcl_dist.ops.scaling import inverse_spread

SPAN_SHARES = (1 / 8, 1 / 32, 1 / 128, 1 / 512)
"""The half-lives of the recent counts and means, as shares of the time that the data spans."""
SAMPLED_MOMENTS, SAMPLED_EVENTS = 2048, 128
MAX_PATHS = 16
"""The most paths along which the events of a node are summarised."""
MAX_NUMBERS = 32
"""The most number columns of one table that are summarised."""
MAX_CATEGORIES = 8
"""The most values of one category column that get a share of their own."""
MAX_FAN_OUT = 12
"""A path does not go on through nodes with more events than this, since they say little about any one."""
MIN_SHARE, MIN_SHARE_OF_NODE = 0.02, 0.05
MAX_DEVIATIONS, LEAST_COUNT = 4, 1e-3  # a recent count that has faded below this is zero
SHARE_WEIGHT = 0.5
"""The weight of a summary that is a category's share. There are many of these, and each says little."""
FAR_WEIGHT = 0.4
"""The weight of a summary of a column that is two keys away."""
USUAL_HALF_LIFE = 1  # the only one that those two kinds get
PLAIN = ("mean", "total", "lowest", "highest")  # then a recent mean for each half-life
OF_PATH = 3  # the count, and the times since the last and the first; then a recent count for each half-life


class Field(NamedTuple):
    """One number for each way along a path."""

    of: Literal["edge", "node"]
    kind: Literal["number", "time", "filled", "category", "id"]
    column: str
    value: str = ""
    """The category or the id whose share is taken."""


class Title(NamedTuple):
    name: str
    subject: str
    """The same for all statistics of one thing."""
    is_share: bool
    weight: float
    """Among the standardised columns."""


@dataclass(frozen=True)
class PathSummary:
    steps: list[str]
    fields: list[Field]
    is_single: bool
    """Whether it led to one row at most, whose values then need no statistics."""
    has_times: bool

    @property
    def path(self) -> Path:
        return [DirectedRelation.named(step) for step in self.steps]


@dataclass(frozen=True)
class Summaries:
    type: str
    half_lives: list[float]
    """In days if the times are dates, as are all lengths of time."""
    paths: list[PathSummary]
    kept: list[int] | None = None
    """Those of the paths' columns that are neither constant nor a repeat of another."""

    @classmethod
    def fit(cls, store: GraphStore, type_name: str, moments: Moments, with_ids: bool = True) -> Self:
        """Choose the columns for nodes of one type, from what `moments` can see.

        `with_ids` adds the shares of the commonest nodes at a path's end, which are kept by their ids.
        """
        moments, span = moments.at(sample_ids(len(moments.nodes), SAMPLED_MOMENTS)), events_of(store).span
        length = (moments.times.max(initial=span[0]) - span[0]) / _time_unit(store) if span else 0
        half_lives = [float(f"{length * share:.2g}") for share in SPAN_SHARES] if length else []
        paths = [_fit_path(store, type_name, *found, with_ids) for found in _paths(store, type_name, moments)]
        every = cls(type_name, half_lives, [each for each in paths if each.fields or len(each.steps) < 2])
        values = every.values(store, moments)
        values = np.where(np.isfinite(values), values, _medians(values))
        distinct = {column.tobytes(): place for place, column in reversed(list(enumerate(values.T)))}
        return replace(every, kept=sorted(place for place in distinct.values() if np.ptp(values[:, place])))

    def usual(self, store: GraphStore, moments: Moments) -> np.ndarray:
        """The median of each column, which stands in for a blank."""
        return _medians(self.values(store, moments.at(sample_ids(len(moments.nodes), SAMPLED_MOMENTS))))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        saved = json.loads(text)
        paths = [
            PathSummary(**own | {"fields": [Field(*f) for f in own["fields"]]}) for own in saved["paths"]
        ]
        return cls(**saved | {"paths": paths})

    def columns(self, store: GraphStore) -> list[Title]:
        """What each column is, in words."""
        titles = [title for own in self.paths for title, _ in self._columns(store, own)]
        return titles if self.kept is None else [titles[place] for place in self.kept]

    def values(self, store: GraphStore, moments: Moments) -> np.ndarray:
        """float32 `[moments, columns]`, NaN where there is nothing to summarise. There is one at least."""
        self._check(store)
        blocks, unit = [], _time_unit(store)
        rates = np.log(2) / np.array(self.half_lives, np.float64) / unit
        for own in self.paths:
            places = [place for _, place in self._columns(store, own)]
            block = np.empty((len(moments.nodes), len(places)), np.float32)
            reader = _FieldReader(store, self.type, own)
            for part in pieces(store, own.path, moments):
                found, before = reach(store, own.path, moments.at(part)), moments.times[part]
                cells = reader.cells(found, before)
                block[part] = reduce_ways(found.owners, found.times, cells, before, rates, unit)[:, places]
            blocks.append(block)
        values = np.hstack(blocks)[:, slice(None) if self.kept is None else self.kept]
        return values if values.shape[1] else np.zeros((len(values), 1), np.float32)

    def filled(self, store: GraphStore, moments: Moments, fill: np.ndarray) -> np.ndarray:
        """`values`, with `fill` for what is blank."""
        values = self.values(store, moments)
        return np.where(np.isfinite(values), values, fill)

    def _check(self, store: GraphStore) -> None:
        wanted = {step.relation for own in self.paths for step in own.path}
        if store.events is None or wanted - {relation.title for relation in store.relations.listed}:
            raise PGCLError(
                f"{store.name} lacks the times, columns or relations that the encoder or prompt was "
                "fitted on. Import its tables again with `--like ENCODER`."
            )

    def _columns(self, store: GraphStore, own: PathSummary) -> Iterator[tuple[Title, int]]:
        """The name of each column of a path, and its place in the result of `reduce_ways`."""
        days = " days" * (events_of(store).unit == "date")
        recent = [f", half-life {length:g}{days}" for length in self.half_lives]
        is_decayed, since = own.has_times and not own.is_single, f"{days.strip() or 'time'} since"
        words = {of: _in_words(store, own.path, of) for of in ("edge", "node")}
        rows = words["edge" if not self.type or any(f.of == "edge" for f in own.fields) else "node"]
        is_far = len(own.steps) > 1
        weight = FAR_WEIGHT**is_far
        count, first = f"number of {rows}", f"{since} the first of {rows}"
        last = f"{since} the last of {rows}" if own.steps else f"{since} it appeared"
        if own.steps:
            yield Title(count, rows, False, weight), 0
        if own.has_times:
            yield Title(last, last, False, weight), 1
        if is_decayed:
            yield Title(first, first, False, weight), 2
            yield from (
                (Title(count + rate, rows, False, weight), OF_PATH + i) for i, rate in enumerate(recent)
            )
        for number, field in enumerate(own.fields):
            start = OF_PATH + len(recent) + number * (len(PLAIN) + len(recent))
            subject, of = words[field.of], f" of {words[field.of]}" * bool(own.steps)
            if field.kind in ("number", "time"):
                value = f"{f'{since} ' * (field.kind == 'time')}{field.column}{of}"
                plain = [value] if own.is_single else [f"{statistic} {value}" for statistic in PLAIN]
            else:
                has = f"{field.column} {'given' if field.kind == 'filled' else repr(field.value)}"
                plain = [f"{has}{of}" if own.is_single else f"share of {subject} with {has}"]
            # The node's own column is one subject with its feature of the same name.
            is_share = field.kind not in ("number", "time")
            title = Title(plain[0], f"{field.column}{of}", is_share, weight * SHARE_WEIGHT**is_share)
            yield from (
                (title._replace(name=name), start + i)
                for i, name in enumerate(plain[: 2 if is_far else None])
            )
            for i, rate in enumerate(recent if is_decayed and field.kind != "time" else ()):
                if i == USUAL_HALF_LIFE or not (is_far or is_share):
                    yield title._replace(name=title.name + rate), start + len(PLAIN) + i


def column_scales(values: np.ndarray, titles: Sequence[Title]) -> np.ndarray:
    """`[4, columns]` for `standardized`: a typical size, the mean and inverse spread, and a weight."""
    sizes = _medians(np.where(values != 0, np.abs(values), np.nan))
    sizes[sizes == 0] = 1
    drawn_in = np.arcsinh(values / sizes.astype(np.float64))
    return np.stack(
        [sizes, drawn_in.mean(0), inverse_spread(drawn_in), [each.weight for each in titles] or [1]]
    )


def standardized(values: Any, scales: np.ndarray) -> Any:
    """A tensor of summaries with like spreads. Counts and amounts have long tails, which `asinh` draws in."""
    sizes, means, factors, weights = values.new_tensor(scales)
    return (((values / sizes).asinh() - means) * factors).nan_to_num().clamp(
        -MAX_DEVIATIONS, MAX_DEVIATIONS
    ) * weights


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each column's finite values, and zero if it has none."""
    known = [column[np.isfinite(column)] for column in values.T]
    return np.array([np.median(column) if len(column) else 0 for column in known], np.float32)


def _time_unit(store: GraphStore) -> float:
    return DAY if events_of(store).unit == "date" else 1.0


def _in_words(store: GraphStore, path: Path, of: str) -> str:
    """The last step's edges or the nodes that it ends at, as in `edges in` or `product via order`."""
    words = []
    for number, step in enumerate(path, 1):
        name, side = "".join(step.relation.split(":")[1:-1]), f" {step.side}" * (step.side != "both")
        is_ambiguous = sum(other.end == step.end for other in steps_from(store, step.start)) > 1
        if of == "edge" and number == len(path):
            edges = name or (f"edges with {step.end}" if step.end != step.start else "edges")
            words.append(edges + side * (step.end == step.start))
        else:
            words.append((step.end or "neighbours") + f" ({(name + side).strip()})" * is_ambiguous)
    return " via ".join(words[::-1])


def _paths(store: GraphStore, type_name: str, moments: Moments) -> list[tuple[Path, Reached]]:
    """The node itself, each direction, and those that go on to further types. The shortest come first."""
    found: list[tuple[Path, Reached]] = [([], reach(store, [], moments))]
    is_open = [True]
    for (path, before), goes_on in zip(found, is_open, strict=True):  # both grow meanwhile
        visited = {type_name, *(step.end for step in path)}
        for step in steps_from(store, path[-1].end if path else type_name) if goes_on else ():
            if (path and step.end in visited) or len(found) > MAX_PATHS:
                continue
            some = sample_ids(len(before.ends), SAMPLED_MOMENTS)
            starts = Moments(before.ends[some], moments.times[before.owners[some]])
            owners = reach(store, [step], starts, SAMPLED_EVENTS).owners
            fan_out = len(owners) / max(len(np.unique(owners)), 1)
            if fan_out and fan_out <= (np.inf, MAX_FAN_OUT, 1)[len(path)]:
                found.append(([*path, step], reach(store, [*path, step], moments, SAMPLED_EVENTS)))
                # A third step only looks up what the many rows of the second point at.
                is_open.append(step.end != type_name if not path else len(path) == 1 and fan_out > 1)
    return found


def _tables(store: GraphStore, type_name: str, path: Path) -> dict[str, Columns]:
    kind = store.type_named(path[-1].end if path else type_name)
    of_edge = relation_of(store, path[-1]).columns if path else Columns.none()
    return {"edge": of_edge, "node": events_of(store).node_columns[store.types.index(kind)]}


def _fit_path(store: GraphStore, type_name: str, path: Path, found: Reached, with_ids: bool) -> PathSummary:
    fields, events = list[Field](), events_of(store)
    rows: dict[Any, np.ndarray] = {"edge": found.rows, "node": events.node_rows[found.ends]}
    for of, table in zip(rows, _tables(store, type_name, path).values(), strict=True):
        if not table.width:
            continue
        sample = table[rows[of]]
        for name, cells in list(zip(table.number_names, sample.numbers.T, strict=True))[:MAX_NUMBERS]:
            if events.unit and name in table.dates:  # whether it is filled yet depends on the time
                fields += [Field(of, "time", name), Field(of, "filled", name)]
            elif (is_filled := ~np.isnan(cells)).any():
                fields += [Field(of, "number", name), *[Field(of, "filled", name)] * (not is_filled.all())]
        for (name, values), codes in zip(table.categories.items(), sample.codes.T, strict=True):
            fields += [Field(of, "category", name, values[code]) for code in _commonest(codes, MIN_SHARE)]
    if with_ids and path and path[-1].end != type_name:
        common = ids_of(store).take(_commonest(found.ends, MIN_SHARE_OF_NODE)).to_pylist()
        fields += [Field("node", "id", "id", own) for own in common]
    is_single = not (np.diff(found.owners) == 0).any()
    return PathSummary([step.name for step in path], fields, is_single, bool(np.isfinite(found.times).any()))


def _commonest(codes: np.ndarray, least_share: float) -> np.ndarray:
    values, counts = np.unique(codes[codes >= 0], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    return values[order[counts[order] >= least_share * len(codes)]]


class _FieldReader:
    """Finds a path's fields in one store, whose codes and columns may not be those that were fitted on."""

    def __init__(self, store: GraphStore, type_name: str, own: PathSummary) -> None:
        self.events, self.fields, self.unit = events_of(store), own.fields, _time_unit(store)
        self.tables = _tables(store, type_name, own.path)
        if named := [field.value for field in own.fields if field.kind == "id"]:
            self.nodes = dict(zip(named, ids_of(store).of_type(own.path[-1].end).find(named), strict=True))
        for field in own.fields:
            table = self.tables[field.of]
            if field.kind != "id" and field.column not in (*table.number_names, *table.categories):
                raise PGCLError(
                    f"{store.name} lacks the column '{field.column}' that the encoder or prompt was fitted "
                    "on. Import its tables again with `--like ENCODER`."
                )

    def cells(self, found: Reached, before: np.ndarray) -> np.ndarray:
        """float32 `[fields, ways]`. `before` is the time of each owner."""
        rows = {"edge": found.rows, "node": self.events.node_rows[found.ends]}
        tables = {of: self.tables[of][rows[of]] for of in {field.of for field in self.fields}}
        cells = np.empty((len(self.fields), len(found.owners)), np.float32)
        for row, (of, kind, column, value) in zip(cells, self.fields, strict=True):
            table = tables[of]
            if kind == "id":
                row[:] = found.ends == self.nodes[value]
            elif kind == "category":
                row[:] = table.codes[:, list(table.categories).index(column)] == _code(table, column, value)
            else:
                numbers = table.numbers[:, table.number_names.index(column)]
                if self.events.unit and column in table.dates:
                    numbers = self._time_since(numbers, before[found.owners])
                row[:] = ~np.isnan(numbers) if kind == "filled" else numbers
        return cells

    def _time_since(self, times: np.ndarray, now: np.ndarray) -> np.ndarray:
        """A cell such as `closed_at` is filled in after its row was made, so it is blank until its time."""
        return np.where(is_later(times, now, self.events.unit), np.nan, now / self.unit - times)


def _code(table: Columns, column: str, value: str) -> int:
    values: Sequence[str] = table.categories[column]
    return values.index(value) if value in values else len(values)


@kernel
def reduce_ways(
    owners: np.ndarray,
    times: np.ndarray,
    cells: np.ndarray,
    before: np.ndarray,
    rates: np.ndarray,
    unit: float,
) -> np.ndarray:
    """For each of `before`: `OF_PATH` and the recent counts, then each field's `PLAIN` and recent means."""
    width = len(PLAIN) + len(rates)
    out = np.full((len(before), OF_PATH + len(rates) + len(cells) * width), np.nan, np.float32)
    weights, stop = np.empty((len(rates), len(times))), 0
    for owner in range(len(before)):
        start, first, last = stop, np.inf, -np.inf
        while stop < len(owners) and owners[stop] == owner:
            if times[stop] > -np.inf:
                first, last = min(first, times[stop]), max(last, times[stop])
            stop += 1
        row = out[owner]
        row[0] = stop - start
        if first <= last:
            row[1], row[2] = (before[owner] - last) / unit, (before[owner] - first) / unit
        for rate in range(len(rates)):
            # Measured from the last event, so that a long silence does not round all weights to zero.
            for way in range(start, stop):
                weights[rate, way] = np.exp(rates[rate] * (times[way] - last)) if first <= last else 0
            faded = np.exp(rates[rate] * (last - before[owner]))
            recent = weights[rate, start:stop].sum() * faded
            row[OF_PATH + rate] = recent if recent >= LEAST_COUNT else 0
        for field in range(len(cells)):
            own = row[OF_PATH + len(rates) + field * width :]
            count, total, lowest, highest = 0, 0.0, np.inf, -np.inf
            for value in cells[field, start:stop]:
                if value == value:
                    count, total = count + 1, total + value
                    lowest, highest = min(lowest, value), max(highest, value)
            own[1] = total
            if not count:
                continue
            own[0], own[2], own[3] = total / count, lowest, highest
            for rate in range(len(rates)):
                weighted, mass = 0.0, 0.0
                for way in range(start, stop):
                    if cells[field, way] == cells[field, way]:
                        weighted += weights[rate, way] * cells[field, way]
                        mass += weights[rate, way]
                own[len(PLAIN) + rate] = weighted / mass if mass > 1e-200 else own[0]
    return out
