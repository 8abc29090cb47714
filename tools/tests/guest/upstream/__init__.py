# SPDX-License-Identifier: GPL-2.0
"""The test suites of rdma-core and of the kernel, run as they ship."""
