"""A cable that holds every packet for a while, between two new network devices. It needs root.

python -m benchmarks.delay_line MILLISECONDS DEVICE DEVICE

It stands in for `tc qdisc add ... netem delay`, which not every kernel has. The delay is each way.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000  # from linux/if_tun.h
MTU = 65_000  # few and large packets, since each passes through Python


def new_device(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN | IFF_NO_PI))
    return device


def carry(one: int, other: int, seconds: float) -> None:
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        timeout = max(0.0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for end in select.select([one, other], [], [], timeout)[0]:
            with suppress(OSError):  # it is being moved to another namespace
                packet = os.read(end, MTU)
                on_the_way.append((time.monotonic() + seconds, other if end == one else one, packet))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            _, end, packet = on_the_way.popleft()
            with suppress(OSError):  # that end is not up yet
                os.write(end, packet)


if __name__ == "__main__":
    carry(new_device(sys.argv[2]), new_device(sys.argv[3]), float(sys.argv[1]) / 1000)
