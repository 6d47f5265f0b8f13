"""MkDocs hooks that make the links out of ``docs/`` work in the site, as they do in the repository.

The changelog becomes a page. Any other file or folder that a page links to becomes a page that shows its text, and a
notebook is copied, to be downloaded.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
CHANGELOG = ROOT / "CHANGELOG.md"
LINK = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")
LANGUAGES = {".py": "python", ".toml": "toml"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the changelog, and whatever else the pages link to."""
    files.append(File.generated(config, _address(CHANGELOG), abs_src_path=str(CHANGELOG)))
    sources = [Path(page.abs_src_path) for page in files.documentation_pages()]
    linked = {(page.parent / link).resolve() for page in sources for link in LINK.findall(page.read_text("utf-8"))}
    for path in sorted(linked - {CHANGELOG}):
        if path.exists() and not path.is_relative_to(DOCS):
            content = path.read_bytes() if path.suffix == ".ipynb" else _listing(path)
            files.append(File.generated(config, _address(path), content=content, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link at its target's place in the site, and let a search for a term find its explanation first."""
    if page.file.src_uri == "concepts.md":
        page.meta["search"] = {"boost": 3}
    if page.file.abs_src_path is None:
        return markdown
    in_repository, in_site = Path(page.file.abs_src_path).parent, (DOCS / page.file.src_uri).parent

    def relink(link: re.Match[str]) -> str:
        target = (in_repository / link[0]).resolve()
        return Path(os.path.relpath(DOCS / _address(target), in_site)).as_posix() if target.exists() else link[0]

    return LINK.sub(relink, markdown)


def _address(path: Path) -> str:
    if path == CHANGELOG:
        return "changelog.md"
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"files/{path.relative_to(ROOT).as_posix()}{'' if path.suffix == '.ipynb' else '.md'}"


def _listing(path: Path) -> str:
    text = f"---\nsearch:\n  exclude: true\n---\n# {path.relative_to(ROOT).as_posix()}\n"
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.suffix in LANGUAGES:
            name = file.relative_to(path.parent).as_posix()
            text += f'\n````{LANGUAGES[file.suffix]} title="{name}"\n{file.read_text("utf-8")}````\n'
    return text
