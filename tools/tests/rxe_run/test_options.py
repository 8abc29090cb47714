# SPDX-License-Identifier: GPL-2.0
"""The command line, and its documentation."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from running import PREFIX, RXE_RUN, complaint, output, run

WRONG = [
    ["--node"],
    ["-x"],
    ["--nodes", "0"],
    ["--nodes", "-1"],
    ["--nodes", "65"],
    ["--cpus", "two"],
    ["--memory", "2048"],
    ["--memory", "8M"],
    ["--timeout", "soon"],
    ["--loss", "1"],
    ["--loss", "0,5%"],
    ["--delay", "5"],
    ["--delay", "-5ms"],
    ["--rate", "100"],
    ["--mtu", "100"],
    ["--pcap", "/no/such/folder"],
    ["--kernel-log", "/"],
]


@pytest.mark.parametrize("words", WRONG, ids=" ".join)
def test_a_wrong_option_or_value_gets_one_line_that_names_it(words):
    done = run(*words, "--", "echo", "ran")
    assert done.stdout == b""
    assert all(word in complaint(done) for word in words)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "no command"),
        (["--loss"], "--loss"),
        (["--root=1"], "--root"),
        (["--mtu=1\n2"], "--mtu"),
    ],
)
def test_an_incomplete_line_is_explained(words, named):
    assert named in complaint(run(*words))


def test_options_after_the_command_are_the_commands():
    assert output("echo", "--nodes", "--help") == b"--nodes --help\n"


def test_the_help_and_the_manual_page_have_the_same_options():
    described = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", output("--help").decode(), re.MULTILINE)
    page = (PREFIX / "share/man/man1/rxe-run.1").read_text().replace("\\-", "-")
    documented = re.findall(r"^\.TP\n\.B.*?(--[\w-]+)", page, re.MULTILINE)
    assert "--nodes" in described
    assert set(documented) == set(described) - {"--prtemca"}


def test_memory_and_cpus_are_as_asked():
    text = output("--memory=0.5GiB", "--cpus=3", "sh", "-c", "nproc; grep MemTotal /proc/meminfo")
    cpus, _, kib, _ = text.split()
    assert int(cpus) == 3
    assert 450 < int(kib) >> 10 <= 512


def test_a_link_to_the_program_works_and_a_copy_says_what_it_lacks():
    Path("link").symlink_to(RXE_RUN)
    subprocess.run(["./link", "true"], check=True)
    shutil.copy(RXE_RUN, "copy")
    done = subprocess.run(["./copy", "true"], capture_output=True, check=False)
    assert "lib/rxe-run" in complaint(done)
