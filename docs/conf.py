"""Sphinx settings. The sources lie in docs/ and vignettes/, so the source root is the project's."""

from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

import fdaknn

project, release = "fdaknn", fdaknn.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["docs/*.md", "vignettes/*.py", "CHANGELOG.md"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "remove"  # Progress bars; the tests check that vignettes give no warnings.

default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = "fdaknn"
html_css_files = ["manual.css"]
html_static_path = ["manual.css"]
html_show_copyright = html_copy_source = False
html_math_renderer = "mathml"


def write_mathml(translator, node):
    """Browsers draw MathML themselves, so the manual needs no network."""
    block = isinstance(node, nodes.math_block)
    markup = convert(node.astext(), display="block" if block else "inline")
    translator.body.append(f'<div class="formula">{markup}</div>' if block else markup)
    raise nodes.SkipNode


def write_front_door(app, _error):
    redirect = f'<meta http-equiv="refresh" content="0; url={root_doc}.html">'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("build-finished", write_front_door)
