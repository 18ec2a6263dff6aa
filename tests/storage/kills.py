"""Ends work the way SIGKILL does, at each of its renames in turn."""

import os
import signal
from itertools import count


def killed_at_rename(number, work):
    """Run `work` in a fork, which dies just before that rename. False if `work` has fewer."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0
    renames, code = count(), 1

    def deadly(rename):
        return lambda *paths: (
            os.kill(os.getpid(), signal.SIGKILL) if next(renames) == number else rename(*paths)
        )

    try:
        os.rename, os.replace = deadly(os.rename), deadly(os.replace)
        work()
        code = 0
    finally:
        os._exit(code)
