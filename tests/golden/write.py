"""Write the figures: `python tests/golden/write.py current`, with the pgcl_dist on `$PYTHONPATH`.

Do that only for a change that is meant to move the defaults. `released` is written by release 0.1.0 alone.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import CASES, CURRENT_CASES, FIGURES, figures_of

if __name__ == "__main__":
    name, figures = sys.argv[1], {}
    for case in CURRENT_CASES if name == "current" else CASES:
        with TemporaryDirectory() as scratch:
            os.environ["PGCL_CACHE"] = str(Path(scratch, "cache"))
            figures[case] = figures_of(case, Path(scratch))
    FIGURES[name].write_text(json.dumps(figures, indent=1) + "\n")
