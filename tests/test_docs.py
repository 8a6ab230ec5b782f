"""Every example in the docs runs, in order, in an empty folder; and every link leads somewhere."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


def examples(page):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            yield language, block
        elif language == "sh":
            lines = block.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("isingwatch"))


@pytest.fixture
def run_command(command):
    def run(line):
        _, verb, *arguments = shlex.split(line, comments=True)
        done = command(*arguments, verb=verb)
        assert done.status == 0, f"{line}\n{done.err}"

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES.args[1] if any(examples(page))], ids=lambda page: page.name
)
def test_examples_run(page, run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif "data/" not in text:
            run_command(text)


@pytest.mark.parametrize(
    "line",
    sorted(
        {text for page in PAGES.args[1] for kind, text in examples(page) if kind == "sh" and "data/" in text}
    ),
)
@pytest.mark.long
def test_examples_on_public_data_run(line, run_command, real_data, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(real_data.resolve())
    monkeypatch.chdir(tmp_path)
    run_command(line)


@PAGES
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


@pytest.mark.parametrize(
    "source",
    [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text()],
    ids=lambda path: path.name,
)
def test_docstring_examples_run(source):
    module = importlib.import_module(".".join(source.relative_to(ROOT / "src").with_suffix("").parts))
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed
