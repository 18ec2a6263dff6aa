"""Times in later tables: which column holds them, which instance a row then is, and the keys of answers."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import pyarrow as pa

from pgcl_dist.console import counted, say
from pgcl_dist.errors import PGCLError
from pgcl_dist.graph.event_paths import Moments, events_of, last_time
from pgcl_dist.graph.events import format_time
from pgcl_dist.graph.ids import UNKNOWN, InstanceIds, Rows, Texts
from pgcl_dist.graph.store import GraphStore
from pgcl_dist.tables.id_columns import StoredIds
from pgcl_dist.tables.reading import dates, names
from pgcl_dist.tables.reading.table import Table
from pgcl_dist.tables.schema import load_schema
from pgcl_dist.tables.time_columns import sampled_format
from pgcl_dist.tables.times import YEAR_FIRST, date_order, read_times

TIME = "time"
OF_ROW_TIMES = {TIME, "asof"}
MAY_MEAN_TIME = {*OF_ROW_TIMES, *names.TIME} - {"created", "createdat"}
"""Plain titles. Those left out say when a row was written down."""

Placement = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the nodes of a table's rows and their times (NaN without) to instances; `UNKNOWN` leaves a row out."""


def time_column(table: Table, stored: StoredIds, taken: Collection[int | None] = ()) -> int | None:
    """The column `time` or `as_of`; or else one of dates that may have been meant, for `pass_over`."""
    if last_time(store := stored.ids.store) is None or not table.has_header:
        return None
    remedy = f"Call only one of them '{TIME}': the one with the time at which each row applies."
    for title in (TIME, "asof"):
        if (column := table.find_by_names({title}, TIME, remedy, taken)) is not None:
            return column
    has_dates = events_of(store).unit == "date"
    # In a graph that writes dates as 930101, plain numbers may be dates.
    other_unit = None if date_order(store) == YEAR_FIRST else "number" if has_dates else "date"
    others = [
        column
        for column, title in enumerate(table.columns)
        if column not in taken
        and title != stored.title
        and (names.plain(title) in names.TIME or (has_dates and names.OF_DATES.search(title)))
        and sampled_format(table, column) not in (None, other_unit)
    ]
    return min(others, key=lambda c: names.plain(table.columns[c]) not in MAY_MEAN_TIME, default=None)


def is_row_time(table: Table, column: int | None) -> bool:
    return column is not None and names.plain(table.columns[column]) in OF_ROW_TIMES


def pass_over(table: Table, column: int, cells: pa.Array, nodes: np.ndarray, store: GraphStore) -> None:
    """Says that a column of dates is not read, or refuses it if its rows may then see their own future.

    `nodes` is `[ids in a row, cells]`.
    """
    orders = {date_order(store), *dates.ORDERS}
    times = np.fmin.reduce([read_times(cells, events_of(store).unit or "number", own)[0] for own in orders])
    dated = np.unique(np.vstack([nodes, times])[:, ~np.isnan(times)], axis=1)
    repeats = np.unique(dated[:-1], axis=1).shape[1] < dated.shape[1]
    is_past = _may_mean_time(table.columns[column], store) and (times <= last_time(store)).any()
    title = table.listing([column])
    if repeats or is_past:
        cause = "an id is listed with several times" if repeats else "the graph has later data"
        raise PGCLError(
            f"{table.name}: {title} is ambiguous, as {cause}. If each row is to see only what came before "
            f"its time, call the column '{TIME}'. If it is only a note, delete it or call it 'noted'."
        )
    say(f"{table.name}: {title} was ignored. If each row applies as of that time, rename it to '{TIME}'.")


def _may_mean_time(title: str, store: GraphStore) -> bool:
    """As `snapshot_date` may. A node's own date does not, nor does a `reviewed_at`."""
    words = [word for word in names.words(title) if word != "yours"]
    own = {
        names.plain(name)
        for kind in load_schema(store.path).nodes
        for name in (*kind.columns, kind.time or "")
    }
    is_other_date = not {"date", "timestamp"}.isdisjoint(words) and "".join(words) not in own
    return names.plain(title) in MAY_MEAN_TIME or is_other_date


def times_as_text(times: np.ndarray, store: GraphStore) -> pa.Array:
    distinct, places = np.unique(times, return_inverse=True)
    return pa.array([format_time(time, events_of(store).unit) for time in distinct], pa.string()).take(places)


class Places:
    """How the rows of label tables and id lists become instances. Here an instance is the node itself."""

    def __init__(self, ids: InstanceIds) -> None:
        self.ids = ids
        """What the tables are read against."""
        self.of_labels: Placement | None = None
        self.of_ids: Placement | None = None


class PastPlaces(Places):
    """The instances are the nodes of a snapshot, and the tables may also name later ones."""

    def __init__(self, ids: InstanceIds, past: InstanceIds, time: float) -> None:
        super().__init__(ids)
        self._past, self._time = past, format_time(time, events_of(ids.store).unit)
        self.of_labels = self.of_ids = self._rows

    def _rows(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        rows = self._past.find(self.ids.take(nodes))
        if count := (rows == UNKNOWN).sum():
            say(f"Left out {counted(count, 'row')} with an id that did not exist before {self._time}.")
        return rows


class TimedIds(InstanceIds):
    """The ids of instances that are `moments`, so one may come several times."""

    def __init__(self, of_nodes: InstanceIds, moments: Moments) -> None:
        super().__init__(of_nodes.store, of_nodes.type_name)
        self._of_nodes, self.moments, self._count = of_nodes, moments, len(moments.nodes)

    def take(self, rows: Rows = slice(None)) -> Texts:
        return self._of_nodes.take(self.moments.nodes[rows])

    def details(self, rows: Rows = slice(None)) -> pa.Table:
        return self._of_nodes.details(self.moments.nodes[rows])


def with_times(table: pa.Table, ids: InstanceIds, rows: np.ndarray) -> pa.Table:
    """`table`, which starts with the ids of `rows`, with their times next if they have their own."""
    if not isinstance(ids, TimedIds):
        return table
    return table.add_column(1, TIME, times_as_text(ids.moments.times[rows], ids.store))


def _as_keys(moments: Moments) -> np.ndarray:
    return moments.times + 1j * moments.nodes  # NumPy sorts these by time, and then by node


class TimedPlaces(Places):
    """The instances are the distinct `moments` of all `parts`, earliest first.

    Args:
        now: The time of a listed id that has none.
        first: That of the first answer. Labels from then on are left out, and those without a time get it.
    """

    def __init__(self, ids: InstanceIds, parts: Iterable[Moments], now: float, first: float) -> None:
        super().__init__(ids)
        self._keys, self._first = np.unique(np.concatenate([_as_keys(part) for part in parts])), first
        self.moments = Moments(self._keys.imag.astype(np.int64), self._keys.real.copy())
        self.of_labels = self._of_labels
        self.of_ids = lambda nodes, times: self.find(Moments(nodes, np.nan_to_num(times, nan=now)))

    def find(self, moments: Moments) -> np.ndarray:
        rows = self._keys.searchsorted(keys := _as_keys(moments))
        assert (self._keys[rows] == keys).all(), "the tables were read otherwise than when they were listed"
        return rows

    def _of_labels(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        if count := (is_late := times >= self._first).sum():
            first = format_time(self._first, events_of(self.ids.store).unit)
            say(f"Left out {counted(count, 'label')} dated {first} or later: answers use only earlier ones.")
        rows = np.full(len(nodes), UNKNOWN)
        rows[~is_late] = self.find(Moments(nodes, np.nan_to_num(times, nan=self._first)).at(~is_late))
        return rows
