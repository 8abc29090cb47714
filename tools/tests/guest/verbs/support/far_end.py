# SPDX-License-Identifier: GPL-2.0
"""The other end of a connection, in the second guest.

This file runs there as a program, and takes calls over TCP on the link that the test uses. So a
test cannot call it while it holds up that link.
"""

import random
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client, Listener

from harness.lab.node import Node
from harness.lab.waiting import wait_for
from verbs.support import stream
from verbs.support.device import Device
from verbs.support.endpoint import Endpoint
from verbs.support.requests import send

_PORT = 18600
_DEPTH = 32
#: Between bursts, which leaves the host's CPUs idle for part of the time.
_PAUSE = 0.02


class _Servant:
    """What can be called in the second guest. It has one QP at a time."""

    def __init__(self, device, channel):
        self._device, self._channel, self._stack = device, channel, ExitStack()

    def connect(self, path, address, qpn):
        """Replaces the QP with one that is connected to `qpn`, and returns its number."""
        self._stack.close()
        self._endpoint = self._stack.enter_context(Endpoint(self._device))
        self._qp = self._endpoint.qp(depth=_DEPTH)
        for state, attributes in path.steps(self._qp, address, qpn).items():
            self._qp.modify(state, **attributes)
        return self._qp.number

    def offer(self, data):
        """Returns registered memory that holds `data`."""
        return self._endpoint.zeroes(len(data)).store(data).but(mr=None)

    def receive(self):
        """Posts a receive without a buffer."""
        self._qp.receive()

    def send(self, *messages):
        """Posts a SEND of each."""
        self._qp.post(*(send(self._endpoint.zeroes(len(data)).store(data)) for data in messages))

    def statuses(self, count):
        """Waits for so many send completions."""
        return [done.status for done in self._qp.send_cq.take(count)]

    def send_stream(self):
        """Sends the stream from its start until the next call comes, or a SEND fails."""
        free = self._endpoint.zeroes(_DEPTH * stream.LONGEST).split(stream.LONGEST)
        busy, number, chance = [], 0, random.Random(0)
        while not self._channel.poll():
            for done in self._qp.send_cq.poll(_DEPTH):
                if done.status:
                    return
                free.append(busy.pop(0))
            burst = []
            for _ in range(min(len(free), chance.randint(1, 8))):
                data, number = stream.message(number), number + 1
                busy.append(free.pop(0))
                burst.append(send(busy[-1].store(data).part(0, len(data))))
            if burst:
                self._qp.post(*burst)
            time.sleep(_PAUSE)

    def nothing(self):
        """A call that only ends the one before it."""


class FarEnd:
    """Has the methods of `_Servant`."""

    def __init__(self, node, channel):
        self.node, self._channel = node, channel

    def __getattr__(self, name):
        return partial(self._call, name)

    def _call(self, name, *arguments):
        self._channel.send((name, arguments))
        return self._channel.recv()

    @contextmanager
    def streaming(self):
        """Has the stream sent from its start, for the length of the block."""
        self._channel.send(("send_stream", ()))
        try:
            yield
        finally:
            self.nothing()
            # That took the answer to the first call, and this takes its own.
            self._channel.recv()

    def has_failed(self):
        """Whether a SEND of the stream has failed."""
        return self._channel.poll()

    def join(self, qp, path):
        """Connects a new QP in this guest to a new one there."""
        qpn = self.connect(path, qp.endpoint.node.address(path.ip), qp.number)
        for state, attributes in path.steps(qp, self.node.address(path.ip), qpn).items():
            qp.modify(state, **attributes)
        return qp


@contextmanager
def far_end(node):
    """Starts the program on `node`, which is in the second guest."""
    python = ["env", "PYTHONPATH=/src/tools:/src/tools/tests/guest", "python3", "-m", __name__]
    with node.start(*python, node.device, node.netdev, node.number) as program:

        def reach():
            # Seldom, since each try takes time from the program while it starts.
            time.sleep(0.5)
            assert program.status() is None, program.output()
            with suppress(ConnectionRefusedError):
                return Client((node.ipv4, _PORT))

        with wait_for(reach, "the far end to listen", timeout=120) as channel:
            yield FarEnd(node, channel)
        program.wait()


def _main(device, netdev, number):
    node = Node(device=device, netdev=netdev, number=int(number))
    with (
        closing(Device(node)) as opened,
        Listener((node.ipv4, _PORT)) as listener,
        listener.accept() as channel,
    ):
        servant = _Servant(opened, channel)
        while True:
            try:
                name, arguments = channel.recv()
            except EOFError:
                return
            channel.send(getattr(servant, name)(*arguments))


if __name__ == "__main__":
    _main(*sys.argv[1:])
