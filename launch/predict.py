"""`ray job submit -- python launch/predict.py [rank|suggest|links|embed] ENCODER [ARGUMENT ...]`"""

import sys

from pgcl_dist.cli import main

if __name__ == "__main__":
    if sys.argv[1:2] not in (["predict"], ["rank"], ["suggest"], ["links"], ["embed"]):
        sys.argv.insert(1, "predict")
    main()
