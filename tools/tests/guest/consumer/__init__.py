# SPDX-License-Identifier: GPL-2.0
"""Tests with a kernel client of their own, which the harness builds for the guest's kernel."""
