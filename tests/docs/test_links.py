"""Links between the pages, and paths to them from the source."""

import os
import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

import pgcl_dist
from tests.runs import REPOSITORY

FOLDERS = (".ci", "benchmarks", "configs", "docs", "launch", "pgcl_dist", "tests")
FILES = [
    path
    for pattern in ("*", *(f"{name}/**/*" for name in FOLDERS))
    for path in REPOSITORY.glob(pattern)
    if path.is_file() and not {"__pycache__", "released"} & set(path.relative_to(REPOSITORY).parts)
]
PAGES = [path for path in FILES if path.suffix == ".md"]
ABOUT_RELEASES = {"CHANGELOG.md", "docs/reference/stored-formats.md"}


def name_of(path):
    return path.relative_to(REPOSITORY).as_posix()


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def links(page):
    """The file and the anchor of each relative link and image."""
    for token in (part for block in tokens(page) for part in (block, *(block.children or ()))):
        in_html = re.findall(r'(?:href|src)="(.*?)"', token.content) if token.type.startswith("html") else []
        for address in filter(None, [token.attrs.get("href"), token.attrs.get("src"), *in_html]):
            if not (parts := urlsplit(address)).scheme:
                target = os.path.normpath(page.parent / unquote(parts.path)) if parts.path else page
                yield Path(target), unquote(parts.fragment)


def exists(target, anchor):
    return target.exists() and (not anchor or (target.suffix == ".md" and anchor in anchors(target)))


def test_links_and_anchors_are_read_as_github_reads_them(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# `--as-of`, and *time*\n## Rank\n## Rank\n\n| a |\n|---|\n| [b](b.md#x) |\n\n"
        '![c](../c.png) [d](#rank) [e](https://example.org) `[f](f.md)` <img src="g.png">\n```\n# code\n```'
    )
    assert list(anchors(page)) == ["--as-of-and-time", "rank", "rank-1"]
    assert list(links(page)) == [
        (tmp_path / "b.md", "x"),
        (tmp_path.parent / "c.png", ""),
        (page, "rank"),
        (tmp_path / "g.png", ""),
    ]
    assert exists(page, "rank-1") and not exists(page, "code") and not exists(tmp_path / "b.md", "")


def test_every_link_leads_somewhere():
    broken = [
        f"{name_of(page)}: {os.path.relpath(target, page.parent)}#{anchor}".rstrip("#")
        for page in PAGES
        for target, anchor in links(page)
        if not exists(target, anchor)
    ]
    assert not broken, "\n".join(broken)


def test_every_page_that_a_file_names_exists():
    broken = [
        f"{name_of(path)}: {page}{anchor}"
        for path in FILES
        if path.name != "CHANGELOG.md"  # it may tell where a page used to be
        for page, anchor in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)(#[\w-]+)?", path.read_text("latin-1"))
        if not exists(REPOSITORY / page, anchor[1:])
    ]
    assert not broken, "\n".join(broken)


def test_every_page_can_be_reached_from_the_readme():
    unreached, waiting = set(PAGES), [REPOSITORY / "README.md"]
    while waiting:
        if (page := waiting.pop()) in unreached:
            unreached.remove(page)
            waiting += [target for target, _ in links(page)]
    assert not unreached, "\n".join(map(name_of, unreached))


def test_the_manual_names_no_release():
    """It describes the product as it is. A bare 0.2 is a release only after a word that says so."""
    changelog = (REPOSITORY / "CHANGELOG.md").read_text(encoding="utf-8")
    releases = {pgcl_dist.__version__, *re.findall(r"^## \D*(\d+\.\d+\.\d+)", changelog, re.M)}
    full = "|".join(map(re.escape, releases))
    short = "|".join(re.escape(release.rpartition(".")[0]) for release in releases)
    named = re.compile(rf"(?<![\d.])(?:{full}|(?:release|version|pgcl|pgcl_dist) (?:{short}))(?!\.?\d)", re.I)
    found = [
        f"{name_of(page)}: {release}"
        for page in PAGES
        if name_of(page) not in ABOUT_RELEASES
        for release in named.findall(page.read_text(encoding="utf-8"))
    ]
    assert not found, "\n".join(found)
