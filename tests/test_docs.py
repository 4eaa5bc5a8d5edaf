"""Every snippet in the README, the manual and the docstrings runs, as do examples."""

import contextlib
import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest

import skoob

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = sorted((ROOT / "docs" / "examples").glob("*.py"))
SNIPPET = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Keep whatever a snippet writes out of the repository."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def extras():
    """The manual assumes the test extra; its figures need no screen."""
    for name in ("pandas", "shap", "skops"):
        pytest.importorskip(name)
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.usefixtures("extras")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_a_pages_snippets_run_in_order(page):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for snippet in SNIPPET.finditer(text):
        # Padded, so that a traceback gives the line of the page.
        source = "\n" * text.count("\n", 0, snippet.start(1)) + snippet[1]
        if snippet[1].startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(source, names, "", str(page), 0)
            assert count_failures(test) == 0
            names = test.globs
        else:
            with skipping_missing_extras():
                exec(compile(source, str(page), "exec"), names)


@contextlib.contextmanager
def skipping_missing_extras():
    """One has no build for the newest Python; the other holds scikit-learn back."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("onnxruntime", "imblearn"):
            raise
        pytest.skip(str(error))


def count_failures(test):
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    return runner.run(test, clear_globs=False).failed


@pytest.mark.usefixtures("extras")
@pytest.mark.parametrize("name", skoob.__all__)
def test_a_public_names_docstring_examples_hold(name):
    public = getattr(skoob, name)
    assert public.__doc__
    # `doctest`'s own finder skips inherited methods.
    parts = [getattr(public, part, None) for part in dir(public) if part[0] != "_"]
    own = [part for part in parts if getattr(part, "__module__", "")[:5] == "skoob"]
    own += [part for part in parts if isinstance(part, property)]
    for part in [public, *own]:
        test = doctest.DocTestParser().get_doctest(part.__doc__ or "", {}, name, "", 0)
        assert count_failures(test) == 0


@pytest.mark.usefixtures("extras")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_an_example_runs_without_arguments(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    with skipping_missing_extras():
        runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files(page):
    prose = SNIPPET.sub("", page.read_text("utf-8"))
    assert [to for to in LINK.findall(prose) if not (page.parent / to).exists()] == []


def test_the_readme_lists_every_page_and_the_reference_every_name():
    readme, reference = PAGES[0].read_text("utf-8"), (ROOT / "docs/api.md").read_text()
    unlisted = [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme]
    assert unlisted == ["index.md"]
    assert sorted(re.findall(r":: skoob\.(\w+)", reference)) == skoob.__all__


@pytest.mark.parametrize("name", skoob.__all__)
def test_a_public_names_source_can_be_found(name):
    assert re.search(rf"(class|def) {name}\b", inspect.getsource(getattr(skoob, name)))
