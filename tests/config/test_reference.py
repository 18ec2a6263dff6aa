from pgcl_dist.config.loading import fields
from pgcl_dist.config.reference import PAGE, settings_page
from tests.runs import REPOSITORY


def test_every_setting_is_documented():
    assert [key for key, field in fields() if not field.description] == []


def test_the_page_is_current():
    assert (REPOSITORY / PAGE).read_text(encoding="utf-8") == settings_page(), "Run `make docs`."
