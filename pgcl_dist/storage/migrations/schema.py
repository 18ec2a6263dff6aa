"""`preparation.json` of version 1, from releases 0.1.0 and 0.2.0, as a schema and a preparation of today.

That file held both the columns' roles and the fitted features. The migration works on its content in
memory, and writes nothing.
"""

from pathlib import Path
from typing import Any

Content = dict[str, Any]

_KINDS = {"numbers": "number", "categories": "category", "text": "text"}
_DATE_KINDS = {"day first": "date dmy", "month first": "date mdy"}
_DECIMAL = "either"  # no mark was recorded, and the dot of `2.107` was a decimal mark in any table
_UNCHECKED = 1e38
_USUAL_DEVIATIONS = 10


def preparation_from_1(preparation: Content, path: Path) -> Content:
    """The fitted features of each type. With no `schema.yaml` beside it, it carries its `schema` too."""
    by_type = {
        name: {
            "blocks": list(map(_block, own["blocks"])),
            "is_sparse": own["is_sparse"],
            "ranges": _ranges(own),
        }
        for name, own in _by_type(preparation).items()
    }
    model = preparation.get("text_model")  # 0.2.0 embedded without a model's prompts
    model = model and model | {"uses_prompts": False}
    return {"by_type": by_type, "text_model": model, "schema": _schema(preparation)}


def _block(old: Content) -> Content:
    if old["kind"] == "feature values":
        return old | {"decimal": _DECIMAL}
    # Names and words were fitted with cells such as `#REF!` among them.
    return old | {"skips_errors": False} if old["kind"] in ("categories", "text") else old


def _schema(preparation: Content) -> Content:
    nodes = [_node_schema(name, own) for name, own in _by_type(preparation).items()]
    if "smiles" in preparation["columns"]:
        return {"nodes": nodes}
    # 0.1.0 kept neither direction nor weights, and listed the ends among the nodes' columns.
    ends = {role: title for role, title in preparation["columns"].items() if role in ("source", "target")}
    if "id" not in preparation["columns"]:
        ends["graph"] = preparation["columns"].get("graph")
    relations = preparation.get("relations", {"": {"columns": ends}})
    return {"nodes": nodes, "edges": [_edge_schema(title, own, ends) for title, own in relations.items()]}


def _by_type(preparation: Content) -> dict[str, Content]:
    return preparation.get("types") or {"": preparation}


def _node_schema(name: str, old: Content) -> Content:
    roles, kinds = old["columns"], dict[str, str]()
    for block in (block for block in old["blocks"] if block["kind"] in _KINDS):
        kinds |= dict.fromkeys(block.get("columns") or [block["column"]], _KINDS[block["kind"]])
    kinds |= {title: _DATE_KINDS.get(notation, "date") for title, notation in old.get("dates", {}).items()}
    shown = old["details"][1:] if "smiles" in roles else old["details"]  # the SMILES is always shown
    return {
        "type": name,
        "id": roles.get("id"),
        "label": roles.get("label"),
        "graph": roles.get("graph") if "id" in roles else None,
        "molecule": roles.get("smiles"),
        "decimal": _DECIMAL if "number" in kinds.values() else None,
        "columns": dict.fromkeys(shown, "identifying") | kinds,
        "show": shown,
    }


def _edge_schema(title: str, old: Content, ends: Content) -> Content:
    columns = ends | old["columns"]
    columns["directed"] = old.get("is_directed", False)
    if "weight" not in columns:
        columns["count_repeats"] = old.get("is_weighted", False)
    elif not old["is_weighted"]:  # every weight was 1
        del columns["weight"]
    return {"relation": title, "decimal": _DECIMAL if "weight" in columns else None, **columns}


def _ranges(old: Content) -> list[list[float]]:
    """0.1.0 recorded none, so those are assumed. A range is checked to twice its width."""
    if old.get("ranges") is not None:
        return old["ranges"]
    reaches: list[float] = []
    for block in old["blocks"]:
        if block["kind"] == "numbers":
            # Each column had a mean square of at most a tenth, and all of them of at most 1 together.
            width, num_centred = len(block["columns"]), sum(shift != 0 for shift in block["shift"])
            reaches += [_USUAL_DEVIATIONS * (min(width / 10, 1) / max(num_centred, 1)) ** 0.5] * width
        elif block["kind"] == "matrix":  # only a scaled one has rows of a known length
            reaches += [_UNCHECKED if block["scale"] == 1 else _USUAL_DEVIATIONS] * block["width"]
    return [[-reach / 2, reach / 2] for reach in reaches]
