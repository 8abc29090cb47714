# SPDX-License-Identifier: GPL-2.0
"""Just enough of a verbs library for tests to read as short scripts.

It calls libibverbs through ctypes. pyverbs hides what many of these tests are about: the object
that an event names, the order in which objects are destroyed, and arguments that make no sense.
"""
