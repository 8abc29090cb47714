# SPDX-License-Identifier: GPL-2.0
"""`make bench`: this driver, the C driver and TCP, on the instruction clock."""
