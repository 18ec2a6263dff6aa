"""Damage of the kind that a file's size and date do not show."""

import os


def overwrite_end(path, byte, count=40):
    before, content = path.stat(), path.read_bytes()
    damaged = content[:-count] + bytes([byte]) * count
    assert damaged != content
    path.write_bytes(damaged)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
