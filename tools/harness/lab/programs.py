# SPDX-License-Identifier: GPL-2.0
"""Runs a server and its client."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from harness.lab.node import Host
from harness.lab.process import Process, ProgramError
from harness.lab.waiting import wait_for

#: Tells whether a server on the given host accepts clients.
Listening = Callable[[Host], bool]


class Outputs(NamedTuple):
    """What the two programs printed."""

    server: str
    client: str


def on_tcp(port: int) -> Listening:
    """For a server that takes its clients' parameters over TCP."""
    return lambda host: bool(host.run("ss", "-Hltn", f"sport = :{port}"))


def on_cm(host: Host) -> bool:
    """For a server that listens through rdma_cm."""
    return "LISTEN" in host.run("rdma", "resource", "show", "cm_id")


@contextmanager
def serve(host: Host, argv: Sequence[object], listening: Listening) -> Iterator[Process]:
    """A server that is ready for its client."""
    with host.start(*argv) as server:
        wait_for(
            lambda: server.status() is not None or listening(host), f"{server.command} to listen"
        )
        if server.status() is not None:
            raise ProgramError(f"{server.command} ended before it listened:\n{server.output()}")
        yield server


def exchange(
    server: tuple[Host, Sequence[object]],
    client: tuple[Host, Sequence[object]],
    listening: Listening,
    timeout: float = 60,
) -> Outputs:
    """Runs two programs, each given with its host. Both must succeed."""
    client_host, client_argv = client
    with serve(*server, listening) as process:
        try:
            client_output = client_host.run(*client_argv, timeout=timeout)
        except ProgramError as error:
            process.stop()
            error.add_note(f"The server, {process.command}, printed:\n{process.output()}")
            raise
        return Outputs(process.wait(timeout), client_output)
