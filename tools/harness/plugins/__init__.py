# SPDX-License-Identifier: GPL-2.0
"""pytest plugins for the guest tests."""
