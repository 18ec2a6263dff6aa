"""The pages that `make docs` writes."""

import re

import pytest

import pgcl_dist
from docs.generate import FOLDER, PAGES, text_of
from pgcl_dist.config import fields


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == text_of(name), "Run `make docs`."


def test_every_setting_is_documented():
    assert [key for key, field in fields() if not field.description] == []


def test_every_public_name_and_every_result_has_a_section():
    page = text_of("python.md")
    results = re.findall(r"Result: \[`(\w+)`\]", page)
    assert results and {*pgcl_dist.__all__, *results} <= set(re.findall(r"^### (\w+)$", page, re.M))
