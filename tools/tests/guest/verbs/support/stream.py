# SPDX-License-Identifier: GPL-2.0
"""A series of messages that both ends can compute, so that the receiver can check each one."""

import random

#: At a path MTU of 1024: of one packet, of a few, and of more than the C driver sends at once.
SIZES = (8, 200, 1024, 1025, 2048, 3000, 3072, 5000, 16384, 70001)
LONGEST = max(SIZES)

_random = random.Random(0)
# Both periods are prime, so that sizes and contents do not repeat together.
_ORDER = _random.choices(SIZES, weights=[3] * (len(SIZES) - 1) + [1], k=1009)
_PERIOD = 65521
_NOISE = _random.randbytes(_PERIOD + LONGEST)


def message(number):
    """Its number, and then bytes of its own."""
    size, start = _ORDER[number % len(_ORDER)], number * 7919 % _PERIOD
    return number.to_bytes(8) + _NOISE[start : start + size - 8]
