# SPDX-License-Identifier: GPL-2.0
"""The promises of Documentation/promises.rst."""
