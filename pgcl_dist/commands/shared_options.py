"""The options that several commands have."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pgcl_dist.options import Argument, Option, column, files

FilePath = str | os.PathLike[str]
_IN_MEMORY = "It may also be a DataFrame, a Series, a dict or a list."
_AS_FOR_IMPORT = "It takes what `import_tables` does."

Encoder = Annotated[
    FilePath, Argument("The encoder's folder, its run's, or an S3 or MLflow address.", "ENCODER")
]
Sources = Annotated[
    Any,
    Argument(
        "Settings; later ones override earlier ones.",
        "[CONFIG.yaml] [KEY=VALUE]...",
        python="They may also be mappings, a `Config`, or one graph: a PyG `Data` or dataset, a NetworkX "
        "graph, a DataFrame of edges or a `GraphStore`. Further keywords are top-level settings, or sections "
        "as mappings; `data` may also be the graph.",
    ),
]
NodeType = Annotated[str | None, Option("Of the nodes, if the graph has several types.", "TYPE")]

Out = Annotated[
    FilePath | None,
    Option(
        "The table to write: .csv, .tsv, either gzipped, or .parquet.",
        "FILE",
        Path,
        required=True,
        python="Without one, the result holds the table.",
    ),
]
Overwrite = Annotated[
    bool, Option("Also replace a file that pgcl did not write, or that was changed since. Never an input.")
]
Report = Annotated[FilePath | None, Option("Also write a report.", "FILE.html", Path)]
Explain = Annotated[bool, Option("Add the columns, words and neighbours that decided each answer.")]
SavePrompt = Annotated[FilePath | None, Option("Keep the tuned prompt here.", "DIR", Path)]
LogModel = Annotated[str | None, Option("Register encoder and prompt as an MLflow model.", "NAME[@ALIAS]")]

Labels = Annotated[Any, files("A table of ids and labels; blanks are fine.", _IN_MEMORY)]
Target = Annotated[
    str | None, Option("What the labels are. Default: one class an id.", "class|multi-label|number")
]
SavedPrompt = Annotated[FilePath | None, Option("A saved prompt, in place of --labels.", "DIR", Path)]
Ids = Annotated[Any, files("A table or list of ids: keep to these.", _IN_MEMORY)]
AsOf = Annotated[
    Any, Option("Answer from the rows before this time.", "TIME", str, python="It may be a datetime.")
]
NewNodes = Annotated[Any, files("Nodes that came after the import: answer for these only.", _AS_FOR_IMPORT)]
NewEdges = Annotated[Any, files("Edges that came after the import, among new or old nodes.", _AS_FOR_IMPORT)]
NewFeatures = Annotated[
    Any, files("The new nodes' matrix, map or long table, if the store had one.", _AS_FOR_IMPORT)
]

IdColumn = Annotated[str | None, column("The ids in --labels.")]
LabelColumn = Annotated[str | None, column("The labels in --labels.")]
KeepLabel = Annotated[
    str | Sequence[str],
    Option("A label such as NA or -1 that is a class of its own. May be repeated.", "LABEL", list[str]),
]
Decimal = Annotated[str | None, Option("The decimal mark of numbers in --labels, if it is ambiguous.", ".|,")]
Encoding = Annotated[str, Option("Of the text files, such as cp1252 or utf-16.", "NAME")]
DropUnknown = Annotated[bool, Option("Drop and count rows with an unknown id.")]
