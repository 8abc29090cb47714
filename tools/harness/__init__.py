# SPDX-License-Identifier: GPL-2.0
"""Builds the driver for Debian's stock kernel and runs it in QEMU guests."""
