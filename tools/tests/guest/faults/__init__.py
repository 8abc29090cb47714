# SPDX-License-Identifier: GPL-2.0
"""Programs that are built on librxedv."""
