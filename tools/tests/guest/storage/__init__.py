# SPDX-License-Identifier: GPL-2.0
"""The kernel's own users of RDMA. They stay in its first namespace, so most tests use `single`."""
