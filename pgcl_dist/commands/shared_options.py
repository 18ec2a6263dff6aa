"""The options that several commands have."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pgcl_dist.options import Argument, Option, column, files

FilePath = str | os.PathLike[str]
_IN_MEMORY = "It may also be a DataFrame, a Series, a dict or a list."
_AS_FOR_IMPORT = "It may also be any table that `import_tables` takes."

Encoder = Annotated[
    FilePath,
    Argument(
        "The pre-trained encoder: the `out` folder of `pretrain`, the encoder's own folder inside that, or "
        "an S3 or MLflow address.",
        "ENCODER",
        python="It may also be the result of `pretrain`.",
    ),
]
Sources = Annotated[
    Any,
    Argument(
        "A graph store to read, and settings from YAML files or as KEY=VALUE. Later ones override earlier "
        "ones.",
        "[STORE] [CONFIG.yaml] [KEY=VALUE]...",
        python="Settings may also be mappings or a `Config`. The graph may also be a PyG `Data` or dataset, "
        "a NetworkX graph, a DataFrame of edges or a `GraphStore`, and may be passed as `data=`. Any other "
        'keyword is a top-level setting, such as `seed=1`, or a whole section, such as `task={"shots": 5}`.',
    ),
]
NodeType = Annotated[str | None, Option("Which type of node to work on, if the graph has several.", "TYPE")]

Out = Annotated[
    FilePath | None,
    Option(
        "The table to write: .csv, .tsv, .csv.gz, .tsv.gz or .parquet.",
        "FILE",
        Path,
        required=True,
        python="Without it, no file is written. Call `to_pandas()` on the result.",
    ),
]
Overwrite = Annotated[
    bool,
    Option(
        "Replace an existing file even if pgcl did not write it, or it was edited since. An input of the "
        "command is never replaced."
    ),
]
Report = Annotated[FilePath | None, Option("Also write a report to open in a browser.", "FILE.html", Path)]
Explain = Annotated[
    bool, Option("Add the reasons for each answer: the columns, words and neighbours that decided it.")
]
SavePrompt = Annotated[
    FilePath | None,
    Option("Save the prompt, which is what was learnt from the labels, for use with --prompt.", "DIR", Path),
]
LogModel = Annotated[
    str | None, Option("Register the encoder and the prompt as an MLflow model of this name.", "NAME[@ALIAS]")
]

Labels = Annotated[Any, files("A table of ids and labels. Rows with a blank label are skipped.", _IN_MEMORY)]
Target = Annotated[
    str | None,
    Option(
        "What each id has: one class, several labels or a number. Default: class.", "class|multi-label|number"
    ),
]
SavedPrompt = Annotated[
    FilePath | None, Option("A folder that --save-prompt wrote, to use instead of --labels.", "DIR", Path)
]
Ids = Annotated[Any, files("Work only on the ids in this table or list.", _IN_MEMORY)]
AsOf = Annotated[
    Any,
    Option("Use only the data from before this time.", "TIME", str, python="It may also be a datetime."),
]
NewNodes = Annotated[
    Any, files("A table of nodes that came after the import. The answers are then for these.", _AS_FOR_IMPORT)
]
NewEdges = Annotated[
    Any, files("A table of edges that came after the import, between new or old nodes.", _AS_FOR_IMPORT)
]
NewFeatures = Annotated[
    Any, files("The features of the new nodes, if the graph was imported with --features.", _AS_FOR_IMPORT)
]

IdColumn = Annotated[str | None, column("The column of --labels that holds the ids.")]
LabelColumn = Annotated[str | None, column("The column of --labels that holds the labels.")]
KeepLabel = Annotated[
    str | Sequence[str],
    Option(
        "Treat this label as a class, although it looks like a missing value (such as NA or -1). May be "
        "repeated.",
        "LABEL",
        list[str],
    ),
]
Decimal = Annotated[str | None, Option("The decimal mark of numbers in --labels, if it is ambiguous.", ".|,")]
Encoding = Annotated[str, Option("The encoding of the text files to read, such as cp1252 or utf-16.", "NAME")]
DropUnknown = Annotated[bool, Option("Skip rows whose id is not in the graph, instead of stopping.")]
