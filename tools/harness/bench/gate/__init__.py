# SPDX-License-Identifier: GPL-2.0
"""The gate: hostile but ordinary situations, in none of which we may be behind the C driver."""
