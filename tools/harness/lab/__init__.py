# SPDX-License-Identifier: GPL-2.0
"""What tests and benchmarks use inside a guest: networks, devices and programs."""
