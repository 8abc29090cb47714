# SPDX-License-Identifier: GPL-2.0
"""Finds a remote disk, and checks what it stores."""

import json

from flows import carrying

from harness.lab.waiting import wait_for

MIB = 1 << 20


def wait_for_disk(host, pattern):
    """The block device that is named like the sysfs folder that matches `pattern`."""
    script = f'for f in {pattern}; do [ ! -b "/dev/${{f##*/}}" ] || echo "/dev/${{f##*/}}"; done'
    [disk] = wait_for(lambda: host.shell(script).split(), f"a disk at {pattern}", 60)
    return disk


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
