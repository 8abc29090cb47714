# SPDX-License-Identifier: GPL-2.0
"""Seccomp filters that deny system calls, as a container's does."""

import errno
import struct

#: Their numbers on x86-64.
_CALLS = {"ptrace": 101, "personality": 135, "seccomp": 317, "memfd_create": 319}

_INSTRUCTION = struct.Struct("HBBI")
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000


def denying(*calls: str) -> bytes:
    """A classic BPF program under which these calls fail with EPERM."""
    program = [(_LOAD, 0, 0, 0)]
    for call in calls:
        program += [(_JUMP_IF_EQUAL, 0, 1, _CALLS[call]), (_RETURN, 0, 0, _ERRNO | errno.EPERM)]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(_INSTRUCTION.pack(*each) for each in program)
