"""Build the manual with `sphinx-build -W docs docs/_build`."""

import skoob

project = "skoob"
release = skoob.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

autodoc_typehints = "none"
# What is left out comes from scikit-learn, with links into its own manual.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,_MetadataRequester,ClassifierMixin,"
    "RegressorMixin,object",
    "exclude-members": "set_fit_request,set_fit_resample_request,set_score_request,"
    "set_output",
}
napoleon_google_docstring = False
napoleon_use_ivar = True
