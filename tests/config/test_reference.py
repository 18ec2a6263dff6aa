from pathlib import Path

from pgcl_dist.config.loading import fields
from pgcl_dist.config.reference import with_reference

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"


def test_every_setting_is_documented():
    assert [key for key, field in fields() if not field.description] == []


def test_the_page_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_reference(page), "Run `make docs`."
