"""What the name of a column says about the times in it, in a file or in a database."""

from pgcl_dist.tables.reading import names

TIME_WORDS = frozenset({"time", "ts", "datetime", "timestamp", "epoch"})
LAST_WORDS = frozenset({"on", "created", "updated", "modified", "login", "seen"})
BIRTH_WORDS = frozenset({"dob", "birth", "birthday", "birthdate", "born"})
LATEST_WORDS = frozenset({"last", "latest", "recent", "next", "updated", "update", "modified", "changed"})
END_STEMS = ("end", "expir", "due", "until", "deadline", "cancel", "clos", "churn", "delet", "renew", "left")


def says_times(title: str) -> bool:
    """Even plain numbers under such a name are times."""
    return bool(names.OF_DATES.search(title)) or names.plain(title) in names.TIME


def suggests_times(title: str) -> bool:
    """As `order_time` and `created_on` do. Plain numbers there may be durations, as in `lap_time`."""
    words = names.words(names.bare(title))
    is_loose = not (TIME_WORDS.isdisjoint(words) and LAST_WORDS.isdisjoint(words[-1:]))
    return says_times(title) or (is_loose and not names.ENDS_IN_ID.search(title))


def is_birth(title: str) -> bool:
    return not BIRTH_WORDS.isdisjoint(names.words(title))


def is_overwritten(title: str) -> bool:
    """Such a time is written anew with each event, so that it is still to come tells the future."""
    return not LATEST_WORDS.isdisjoint(names.words(title))


def is_late(title: str) -> bool:
    """Whether such a time may come long after its row was made."""
    return is_overwritten(title) or any(word.startswith(END_STEMS) for word in names.words(title))
