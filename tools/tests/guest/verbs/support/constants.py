# SPDX-License-Identifier: GPL-2.0
"""The enumerations of <infiniband/verbs.h>, without their prefixes."""

import mmap
from enum import IntEnum, IntFlag

PAGE = mmap.PAGESIZE
MIB = 1 << 20
#: What one page of page-table entries maps.
HUGE_PAGE = PAGE * (PAGE // 8)
#: The network header at the start of a datagram's receive buffer.
GRH = 40
PATH_MTUS = (256, 512, 1024, 2048, 4096)


class Transport(IntEnum):
    RC = 2
    UC = 3
    UD = 4

    @property
    def header(self):
        """How much of a receive buffer comes before the message."""
        return GRH if self is Transport.UD else 0


RC, UC, UD = Transport
PORT_DOWN, PORT_ACTIVE = 1, 4


class State(IntEnum):
    RESET = 0
    INIT = 1
    RTR = 2
    RTS = 3
    SQD = 4
    SQE = 5
    ERR = 6


class Opcode(IntEnum):
    """Of a work request."""

    WRITE = 0
    WRITE_WITH_IMM = 1
    SEND = 2
    SEND_WITH_IMM = 3
    READ = 4
    COMPARE_SWAP = 5
    FETCH_ADD = 6
    LOCAL_INV = 7
    BIND_MW = 8
    SEND_WITH_INV = 9
    FLUSH = 14
    ATOMIC_WRITE = 15


class Flag(IntFlag):
    """Of a work request."""

    NONE = 0
    FENCE = 1
    SIGNALED = 2
    SOLICITED = 4
    INLINE = 8


class Done(IntEnum):
    """The opcode of a completion."""

    SEND = 0
    WRITE = 1
    READ = 2
    COMPARE_SWAP = 3
    FETCH_ADD = 4
    BIND_MW = 5
    LOCAL_INV = 6
    FLUSH = 8
    ATOMIC_WRITE = 9
    RECV = 128
    RECV_WRITE_WITH_IMM = 129


class With(IntFlag):
    """The flags of a completion."""

    GRH = 1
    IMM = 2
    IP_CSUM_OK = 4
    INV = 8


class Status(IntEnum):
    SUCCESS = 0
    LOC_LEN_ERR = 1
    LOC_QP_OP_ERR = 2
    LOC_PROT_ERR = 4
    WR_FLUSH_ERR = 5
    MW_BIND_ERR = 6
    BAD_RESP_ERR = 7
    LOC_ACCESS_ERR = 8
    REM_INV_REQ_ERR = 9
    REM_ACCESS_ERR = 10
    REM_OP_ERR = 11
    RETRY_EXC_ERR = 12
    RNR_RETRY_EXC_ERR = 13
    REM_ABORT_ERR = 16
    FATAL_ERR = 19
    GENERAL_ERR = 21


class Access(IntFlag):
    NONE = 0
    LOCAL_WRITE = 1
    REMOTE_WRITE = 2
    REMOTE_READ = 4
    REMOTE_ATOMIC = 8
    MW_BIND = 16
    ZERO_BASED = 32
    ON_DEMAND = 64
    HUGETLB = 128
    FLUSH_GLOBAL = 256
    FLUSH_PERSISTENT = 512

    REMOTE = REMOTE_WRITE | REMOTE_READ | REMOTE_ATOMIC
    FULL = LOCAL_WRITE | REMOTE | MW_BIND


class Event(IntEnum):
    CQ_ERR = 0
    QP_FATAL = 1
    QP_REQ_ERR = 2
    QP_ACCESS_ERR = 3
    COMM_EST = 4
    SQ_DRAINED = 5
    PATH_MIG = 6
    PATH_MIG_ERR = 7
    DEVICE_FATAL = 8
    PORT_ACTIVE = 9
    PORT_ERR = 10
    SRQ_ERR = 14
    SRQ_LIMIT_REACHED = 15
    LAST_WQE_REACHED = 16
    GID_CHANGE = 18
