"""Sphinx's settings. Nothing here needs the network."""

import re
from pathlib import Path

from docutils import nodes

import gradops

project = "gradops"
release = gradops.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
extensions += ["sphinx.ext.doctest", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "figures"]  # the figures are fragments, which pages include
nitpicky = True

myst_heading_anchors = 3
autodoc_typehints = "none"
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
# Types in docstrings are prose ("array_like of int"), not links.
nitpick_ignore_regex = [("py:class", ".*")]
doctest_global_setup = "import gradops"

html_theme = "furo"
html_title = f"gradops {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]


def run_sessions_as_doctests(app, doctree):
    """Plain ``pycon`` fences also render outside Sphinx, which its directive does not."""
    for block in doctree.findall(nodes.literal_block):
        if block.get("language") == "pycon" and "testnodetype" not in block:
            block["testnodetype"] = "doctest"
            if app.env.docname == "devices":
                block["skipif"] = "len(gradops.devices()) == 1"


def summarise_api(app, docname, source):
    """So that a function is listed in one place alone: its own page."""
    if docname != "api/index":
        return
    sections = []
    for name in source[0].partition(":hidden:")[2].strip("`\n").split():
        page = Path(app.srcdir, "api", f"{name}.md").read_text()
        names = "".join(f"   {each}\n" for each in re.findall(r"auto\w+:: gradops\.(\w+)", page))
        table = f"```{{eval-rst}}\n.. autosummary::\n   :nosignatures:\n\n{names}```"
        sections.append(f"#{page.splitlines()[0]}\n\n{table}")
    source[0] = re.sub("<!--.*-->", "\n\n".join(sections), source[0])


def setup(app):
    app.connect("source-read", summarise_api)
    app.connect("doctree-read", run_sessions_as_doctests)
