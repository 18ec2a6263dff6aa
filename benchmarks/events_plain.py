"""What a user would write without us: aggregates by pandas, and a random forest of scikit-learn's."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

HALF_LIVES = (30, 180, 1000)  # days
ENROLMENT = ["code_module", "code_presentation", "id_student"]


def forest(x: pd.DataFrame, y: pd.Series, asked: pd.DataFrame) -> np.ndarray:
    model = RandomForestRegressor(128, max_features="sqrt", min_samples_leaf=2, random_state=0)
    return model.fit(x.fillna(-1), y.astype(float)).predict(asked.fillna(-1))


def drivers(folder: Path, rows: pd.DataFrame, until: str | None) -> pd.DataFrame:
    """For each `driverId` and `time`: decayed means of earlier results, standings and qualifying."""
    dates = pd.read_csv(folder / "races.csv", parse_dates=["date"])[["raceId", "date"]]
    asked = pd.DataFrame({"driverId": rows["driverId"], "now": pd.to_datetime(rows["time"])})
    asked["now"] = asked["now"].clip(upper=until and pd.Timestamp(until))
    blocks = []
    for name in ("results", "driver_standings", "qualifying"):
        table = pd.read_csv(folder / f"{name}.csv").merge(dates)
        table["finished"] = table.get("statusId", 0) == 1
        columns = [c for c in table.select_dtypes(["number", "bool"]) if not c.endswith("Id")]
        past = asked.reset_index().merge(table).query("date < now")
        values, age, key = past[columns].astype(float), (past["now"] - past["date"]).dt.days, past["index"]
        blocks += [values.groupby(key).agg(["mean", "max"]), age.groupby(key).agg(["size", "min"])]
        for days in HALF_LIVES:
            weights = 0.5 ** ((age - age.groupby(key).transform("min")) / days)
            sums, masses = (each.mul(weights, axis=0).groupby(key).sum() for each in (values, values.notna()))
            blocks += [sums / masses, (0.5 ** (age / days)).groupby(key).sum()]
    return pd.DataFrame(pd.concat(blocks, axis=1).reindex(rows.index).to_numpy(), rows.index)


def traders(edges: pd.DataFrame) -> pd.DataFrame:
    wanted = {"rating": ["count", "mean", "min", "max", "sum"], "time": ["min", "max"]}
    table = pd.concat([edges.groupby(end).agg(wanted) for end in ("source", "target")], axis=1)
    return pd.DataFrame(table.to_numpy(), table.index)


def students(folder: Path, day: int) -> pd.DataFrame:
    """For each enrolment: its own columns, its registration, and its assessments before `day`."""
    table = pd.read_csv(folder / "student.csv").merge(pd.read_csv(folder / "student_registration.csv"))
    table["date_unregistration"] = (day - table["date_unregistration"]).where(lambda since: since > 0)
    handed_in = pd.read_csv(folder / "student_assessment.csv").query("date_submitted < @day")
    handed_in = handed_in.merge(pd.read_csv(folder / "assessment.csv")).eval("delay = date_submitted - date")
    wanted = dict.fromkeys(
        ["score", "date_submitted", "delay", "weight"], ("count", "mean", "sum", "min", "max")
    )
    summary = handed_in.groupby(ENROLMENT).agg(wanted)
    summary.columns = summary.columns.map("_".join)
    return pd.get_dummies(table.set_index(ENROLMENT, drop=False).drop(columns="id_student").join(summary))


def customers(database: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """For each `customer_id` and `time`: aggregates of all earlier orders, and of the last four."""
    with closing(sqlite3.connect(database)) as connection:
        past = rows.reset_index().merge(pd.read_sql("SELECT * FROM orders ORDER BY date", connection))
    past = past.query("date < time").assign(late=lambda own: own["delivery"] == "late")
    past["age"] = (pd.to_datetime(past["time"]) - pd.to_datetime(past["date"])).dt.days
    parts = (own.groupby("index")[["age", "total", "late"]] for own in (past, past.groupby("index").tail(4)))
    table = pd.concat([own.agg(["count", "mean", "min", "max"]) for own in parts], axis=1)
    return pd.DataFrame(table.reindex(rows.index).to_numpy(float), rows.index)


def recency(messages: pd.DataFrame, targets: np.ndarray, start: int) -> np.ndarray:
    """For the messages from `start` on, with these `targets`: the pair's recency plus the target's."""
    last: dict[object, float] = {}
    scores = []
    for row, (source, target, time) in enumerate(messages[["source", "target", "time"]].to_numpy()):
        if row >= start:
            keys = frozenset((source, targets[row - start])), targets[row - start]
            scores.append(-sum(np.log1p(time - last.get(key, -1e10)) for key in keys))
        last.update(dict.fromkeys((frozenset((source, target)), source, target), time))
    return np.array(scores)
