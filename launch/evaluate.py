"""`ray job submit -- python launch/evaluate.py ENCODER [CONFIG.yaml] [key=value ...]`

With no arguments it scores the demo's encoder, and trains it first unless `launch/pretrain.py` has.
"""

import sys

from pgcl_dist.cli import main

if __name__ == "__main__":
    is_demo = set(sys.argv[1:]) <= {"--json"}
    sys.argv.insert(1, "run" if is_demo else "evaluate")
    main()
