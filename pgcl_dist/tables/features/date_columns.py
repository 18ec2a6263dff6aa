"""Which columns hold dates in another spelling than `2024-01-31`, and whether day or month comes first."""

import re
from collections.abc import Mapping

from pgcl_dist.tables.features.survey import ColumnSurvey, misfit
from pgcl_dist.tables.reading import dates
from pgcl_dist.tables.reading.table import Table, shown


def settle_dates(
    table: Table, surveys: dict[int, ColumnSurvey], date_order: str | None, before: Mapping[int, str]
) -> tuple[dict[int, str], dict[int, str]]:
    """The notation of each such column that can be read, and for each of the others what is in the way.

    `before` are the notations that a preparation was fitted with.
    """
    own = {c: s for c, s in surveys.items() if s.is_mostly_numbers and s.best_notation in dates.NOTATIONS[1:]}
    # One table has one order, so a column that shows it speaks for those that do not.
    shown_orders = {survey.shown_order for survey in own.values() if _is_telling(survey)} - {None}
    usual = next(iter(shown_orders)) if len(shown_orders) == 1 else None
    notations, problems = {}, {}
    for column, survey in own.items():
        notation = dates.SPELLED
        if survey.best_notation != dates.SPELLED:
            notation = dates.ORDERS.get(date_order or "") or _order(survey, usual, before.get(column))
        if notation and not survey.misfits[notation]:
            notations[column] = notation
        elif notation or survey.misfits[survey.best_notation]:
            problem = misfit(table, column, survey, notation or survey.best_notation)
            problems[column] = f"{problem} Mend or empty the cell."
        else:
            ordinal, cell = survey.first_misfit[dates.SPELLED]
            problems[column] = (
                f"{table.where(ordinal)}: {shown(cell)} in {table.listing([column])} is ambiguous, in its "
                "order of day and month. Say which with --date-order dmy or --date-order mdy, or write the "
                "dates as 2024-01-31."
            )
    return notations, problems


def _is_telling(survey: ColumnSurvey) -> bool:
    return bool(survey.shown_order) and not (
        survey.misfits[survey.best_notation] or _may_begin_with_year(survey)
    )


def _may_begin_with_year(survey: ColumnSurvey) -> bool:
    return bool(re.match(r"\d\d-\d\d-\d\d\b", survey.first_misfit[dates.SPELLED][1]))


def _order(survey: ColumnSurvey, usual: str | None, before: str | None) -> str:
    """Empty if nothing tells."""
    cell = survey.first_misfit[dates.SPELLED][1]
    by_dots = dates.DAY_FIRST if "." in cell[:3] else None  # nobody writes month.day.year
    signs = (before,) if _may_begin_with_year(survey) else (survey.shown_order, usual, by_dots, before)
    return next((sign for sign in signs if sign in (dates.DAY_FIRST, dates.MONTH_FIRST) and sign), "")
