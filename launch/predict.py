"""`ray job submit -- python launch/predict.py [suggest|links|embed] ENCODER [OPTION ...] [key=value ...]`"""

import sys

from pgcl_dist.cli import main

if __name__ == "__main__":
    is_named = sys.argv[1:2] in (["predict"], ["suggest"], ["links"], ["embed"])
    main(sys.argv[1:] if is_named else ["predict", *sys.argv[1:]])
