# SPDX-License-Identifier: GPL-2.0
"""The commands in Documentation/, run as they are written."""
