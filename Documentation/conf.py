# SPDX-License-Identifier: GPL-2.0
"""Settings for Sphinx."""

project = "Soft-RoCE in Rust"
highlight_language = "none"
html_show_copyright = False
