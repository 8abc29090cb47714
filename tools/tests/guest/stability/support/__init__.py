# SPDX-License-Identifier: GPL-2.0
"""Traffic in the background, and gauges of what the kernel holds."""
