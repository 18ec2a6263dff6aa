"""Write the figures: `python tests/golden/write.py`, with the pgcl_dist on `$PYTHONPATH`.

Do that only for a change that is meant to move the defaults.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import CASES, FIGURES, figures_of

if __name__ == "__main__":
    figures = {}
    for case in CASES:
        with TemporaryDirectory() as scratch:
            os.environ["PGCL_CACHE"] = str(Path(scratch, "cache"))
            figures[case] = figures_of(case, Path(scratch))
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
