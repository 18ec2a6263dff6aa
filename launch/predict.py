"""`ray job submit -- python launch/predict.py [rank|suggest|links|embed] ENCODER [ARGUMENT ...]`"""

import sys

from pgcl_dist.cli import main

if __name__ == "__main__":
    is_named = sys.argv[1:2] in (["predict"], ["rank"], ["suggest"], ["links"], ["embed"])
    main(sys.argv[1:] if is_named else ["predict", *sys.argv[1:]])
