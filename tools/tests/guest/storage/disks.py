# SPDX-License-Identifier: GPL-2.0
"""Checks what a remote disk stores."""

import json

from flows import carrying

MIB = 1 << 20


def verify(node, path, *options, size=8 * MIB, timeout=100):
    """Has fio write blocks of mixed sizes in random order, and read each one back."""
    job = ["--name=verify", f"--filename={path}", f"--size={size}", "--direct=1"]
    job += ["--rw=randwrite", "--bsrange=4k-256k", "--ioengine=libaio", "--iodepth=16"]
    job += ["--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0"]
    with carrying(node, size):
        output = node.run("fio", *job, *options, "--output-format=json", timeout=timeout)

    [report] = json.loads(output[output.index("{") :])["jobs"]
    assert report["error"] == 0
    assert report["read"]["io_bytes"] == report["write"]["io_bytes"] == size
