# SPDX-License-Identifier: GPL-2.0
"""Runs the `sh` blocks of each page in order, on the machine that a block's caption names."""

import re
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.lab.programs import on_tcp
from harness.lab.waiting import wait_for

pytestmark = [pytest.mark.guest(peer="same", memory=3072), pytest.mark.timeout(300)]

FOLDER = Path("/src/Documentation")
BLOCK = re.compile(r"code-block:: sh\n(?: +:caption: On (?:the )?(\w+)\n)?\n((?:   .*\n)+)")
#: The guests have only root, and cannot write to the checkout.
PRELUDE = """
set -eo pipefail
sudo() { "$@"; }
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mkdir -p /tmp/checkout && cd /tmp/checkout && ln -sf /src/{tools,librxedv} .
"""
#: Something that the commands of each page must print. Tuning changes the network, so it is last.
PAGES = {
    "getting-started": "rdma-ping-2",
    "two-machines": " 65536 ",
    "containers": "rdma-ping-2",
    "nvme": "subnqn:  demo",
    "mpi": "verified",
    "direct-verbs": "sent 4 datagrams",
    "faults": (
        "Failed status remote access error",
        "drop=1% seed=7 has struck",
        "the receive holds 512 bytes, and the message has 1024",
        "it copes with the failure of each of its 3 allocations",
        ".4791: UDP, length 1040",
    ),
    "troubleshooting": "-rust",
    "watching": "rxe:rxe_tx",
    "tuning": "0",
}
MAKE_THEIR_OWN_DEVICES = {"getting-started", "two-machines"}


def blocks(page):
    return BLOCK.findall((FOLDER / f"{page}.rst").read_text())


def test_no_page_is_left_out():
    assert {file.stem for file in FOLDER.glob("*.rst") if blocks(file.stem)} == PAGES.keys()


def is_waiting(server):
    return on_tcp(18515)(server) or any(
        "LISTEN" in line and "rping" in line
        for line in server.shell(
            "rdma resource show cm_id", "ip -all netns exec rdma resource show cm_id"
        ).splitlines()
    )


def follow(page, server, client):
    """Yields the output of each block. A server's block may wait for the client's next one."""
    with ExitStack() as stack:
        waiting = None
        for place, commands in blocks(page):
            script = "bash", "-c", PRELUDE + textwrap.dedent(commands)
            if place == "server":
                waiting = stack.enter_context(server.start(*script))
                wait_for(
                    lambda shell=waiting: shell.status(1) is not None or is_waiting(server),
                    "the server",
                    60,
                )
                if waiting.status() is not None:
                    yield waiting.wait()
                continue
            for host in {"": [server], "client": [client], "both": [server, client]}[place]:
                yield host.run(*script, timeout=120)
            if waiting:
                yield waiting.wait()


@pytest.mark.parametrize("page", PAGES)
def test_page(two_guests, page):
    for node in two_guests:
        node.shell(
            "rdma link delete rxea || rdma link delete rxeb || rdma link delete rxe0 || true"
        )
        if page not in MAKE_THEIR_OWN_DEVICES:
            node.shell("rdma link add rxe0 type rxe netdev eth0")

    output = "".join(follow(page, *two_guests))
    for text in PAGES[page] if isinstance(PAGES[page], tuple) else [PAGES[page]]:
        assert text in output
