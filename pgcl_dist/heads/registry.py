"""Every head, by its `prompt.kind`."""

from pgcl_dist.errors import PGCLError, did_you_mean
from pgcl_dist.heads.adaptive import AdaptiveHead
from pgcl_dist.heads.base import Head
from pgcl_dist.heads.paper import PaperHead
from pgcl_dist.views.bank import Bank

HEADS: dict[str, type[Head]] = {
    "adaptive": AdaptiveHead,
    "none": PaperHead,
    "linear": PaperHead,
    "vectors": PaperHead,
}


def head_named(kind: str) -> type[Head]:
    if kind not in HEADS:
        raise PGCLError(
            f"Bad value {kind!r} for prompt.kind: it takes {', '.join(HEADS)}.{did_you_mean(kind, HEADS)}"
        )
    return HEADS[kind]


def head_of(bank: Bank, weighs_classes_alike: bool = False) -> Head:
    return head_named(bank.settings.kind)(bank, weighs_classes_alike)
