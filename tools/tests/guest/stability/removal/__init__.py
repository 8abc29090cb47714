# SPDX-License-Identifier: GPL-2.0
"""Tests that destroy their networks, and so have a guest to themselves."""
