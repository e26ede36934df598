"""Sphinx's settings for the manual. `make docs` builds it into site/."""

import naze

project = "naze"
release = naze.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"naze {release}"
html_show_copyright = False
html_static_path = ["style"]
html_css_files = ["manual.css"]
myst_heading_anchors = 3

default_role = "py:obj"  # a name between single backticks links to its entry
autodoc_typehints = "none"  # most arguments take any library's objects, so their descriptions say more
autodoc_preserve_defaults = True
napoleon_attr_annotations = False
napoleon_use_ivar = True
napoleon_use_rtype = False
