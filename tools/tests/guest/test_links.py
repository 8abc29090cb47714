# SPDX-License-Identifier: GPL-2.0
"""rxe-links and its file. `make test-install T=upgrade` tries it with udev and systemd."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.lab.node import Host

CLEAN = "first rxe0\nsecond\n"
MEANING = "first rxe0\nsecond rxe_second\n"


@pytest.fixture
def links(tmp_path):
    def run(text, *arguments, **environment):
        file = tmp_path / "my links.conf"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        command = ["/src/links/rxe-links", "--file", file, *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, check=False, env=os.environ | environment
        )
        return done.returncode, done.stdout, done.stderr.replace(f"rxe-links: {file}:", "")

    return run


@pytest.fixture
def interfaces():
    Host().ip("link add first group 7 type dummy", "link add second group 7 type dummy")
    yield
    Host().shell(
        "for name in $(ls /sys/class/infiniband); do rdma link delete $name; done",
        "ip link delete group 7",
    )


def devices():
    files = Path("/sys/class/infiniband").glob("*/parent")
    return {file.parent.name: file.read_text().strip() for file in files}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "# größe\n\n  first \t rxe0  # storage\n \t\r\nsecond#spare\n#third\n",
        "first\u00a0rxe0\u00a0\nsecond\n",
    ],
    ids=["clean", "no-end", "crlf", "cr", "bom", "comments", "no-break-space"],
)
def test_a_file_means_the_same_however_it_is_saved(links, text):
    assert links(text, "--check") == (0, MEANING, "")


def test_the_file_that_is_installed_asks_for_nothing(links):
    assert links(Path("/src/links/rxe.conf").read_text(), "--check") == (0, "", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eth1 rxe1 extra", "found 3 words"),
        ("an-interface-name-too-long", "no interface name"),
        ("eth1:0", "no interface name"),
        ("eth1 rxe%d", "no device name"),
        ("eth1 $(reboot)", "no device name"),
        ("eth1,eth2", "no device name"),
        ("eth1 lo", "'lo' is an interface"),
        ("first rxe1", "line 1 already gives first the device rxe0"),
        ("eth1 rxe0", "line 1 already gives first the device rxe0"),
    ],
)
def test_a_wrong_line_is_reported_and_stops_no_other(links, line, cause):
    status, output, errors = links(f"first rxe0\r\n\r\n{line}\r\nsecond\r\n", "--check")
    assert (status, output) == (1, MEANING)
    assert errors.startswith("3: ")
    assert cause in errors
    assert errors.count("\n") == 1


def test_utf_16_is_named(links):
    status, output, errors = links(CLEAN.encode("utf-16"), "--check")
    assert (status, output) == (1, "")
    assert "save it as UTF-8" in errors


@pytest.mark.parametrize(("name", "status"), [("first", 0), ("firs", 1), ("*", 1), ("rxe0", 1)])
def test_udev_can_ask_for_an_interface(links, name, status):
    assert links(f"a b c\n{CLEAN}", "--is-listed", INTERFACE=name) == (status, "", "")


@pytest.mark.usefixtures("interfaces")
def test_the_interfaces_that_are_there_get_their_devices_once(links):
    waits = "absent is not there, so rxe_absent waits for it\n"
    assert links(f"absent\n{CLEAN}") == (0, f"{waits}first has rxe0\nsecond has rxe_second\n", "")
    assert links(f"absent\n{CLEAN}") == (0, waits, "")
    assert devices() == {"rxe0": "first", "rxe_second": "second"}


@pytest.mark.usefixtures("interfaces")
def test_one_interface_gets_its_device_again(links):
    for _ in range(3):
        assert links(f"a b c\n{CLEAN}", "/sys/class/net/first") == (0, "first has rxe0\n", "")
        assert devices() == {"rxe0": "first"}
        Host().ip("link delete first", "link add first group 7 type dummy")
    assert links(CLEAN, "first")[0] == 0


@pytest.mark.usefixtures("interfaces")
@pytest.mark.parametrize(
    ("name", "interface", "cause"),
    [("mine", "first", "it has another device"), ("rxe0", "eth0", "another device has that name")],
)
def test_a_device_that_cannot_be_added_stops_no_other(links, name, interface, cause):
    Host().run("rdma", "link", "add", name, "type", "rxe", "netdev", interface)
    assert links(CLEAN) == (1, "second has rxe_second\n", f"1: first cannot have rxe0: {cause}\n")


@pytest.mark.guest(driver="c")
@pytest.mark.usefixtures("interfaces")
def test_the_c_driver_does_not_take_over_unannounced(links):
    status, output, _ = links("first\n")
    assert status == 0
    assert "first has rxe_first, from the C driver" in output
