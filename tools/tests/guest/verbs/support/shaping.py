# SPDX-License-Identifier: GPL-2.0
"""What a queueing discipline has done."""

import json


def statistics(host, netdev):
    return json.loads(host.run("tc", "-j", "-s", "qdisc", "show", "dev", netdev))[0]
