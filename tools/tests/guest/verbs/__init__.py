# SPDX-License-Identifier: GPL-2.0
"""Tests of what a user process sees through libibverbs. One process drives both ends."""
