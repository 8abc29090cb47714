# SPDX-License-Identifier: GPL-2.0
"""Unchanged uDAPL."""
