# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings for the manual."""

project = "Ferrule"
author = "The Ferrule project"
exclude_patterns = ["output"]
nitpicky = True
# Literal blocks hold commands, output and diagrams, and not Python.
highlight_language = "none"
# Typographic dashes would spoil the options named in running text.
smartquotes = False
html_show_copyright = False
html_theme_options = {"page_width": "1080px"}
