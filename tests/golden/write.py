"""Write figures.json: `python tests/golden/write.py [CASE ...]`, with the pgcl_dist on `$PYTHONPATH`.

The figures are those of release 0.1.0. Write a case again only for a change that is meant to move it.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import CASES, FIGURES, figures_of

if __name__ == "__main__":
    figures = json.loads(FIGURES.read_text()) if sys.argv[1:] else {}
    for case in sys.argv[1:] or CASES:
        with TemporaryDirectory() as scratch:
            os.environ["PGCL_CACHE"] = str(Path(scratch, "cache"))
            figures[case] = figures_of(case, Path(scratch))
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
