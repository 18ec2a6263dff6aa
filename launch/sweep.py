"""`ray job submit -- python launch/sweep.py [CONFIG.yaml] [key=value ...]`"""

import sys

from pgcl_dist.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "sweep")
    main()
