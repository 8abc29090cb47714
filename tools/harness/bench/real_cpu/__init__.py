# SPDX-License-Identifier: GPL-2.0
"""Bulk transfers at the speed of the host's own CPU, under User-Mode Linux."""
