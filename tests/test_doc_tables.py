"""The rule tables in the docs are those that labcue runs."""

import pytest

from docs.generate_tables import BLOCK, TABLES, pages, up_to_date


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_a_page_shows_the_tables_that_run(page):
    text = page.read_text("utf-8")
    assert text == up_to_date(text), "run `python docs/generate_tables.py`"


def test_each_table_is_on_exactly_one_page():
    shown = [block[2] for page in pages() for block in BLOCK.finditer(page.read_text("utf-8"))]
    assert sorted(shown) == sorted(TABLES)


def test_a_limit_that_was_edited_in_a_page_is_put_right():
    page = up_to_date("Before\n<!-- generated: critical_results -->\n<!-- end generated -->\nAfter\n")
    assert "at least 6.5 mmol/L" in page
    assert up_to_date(page.replace("6.5 mmol/L", "7.5 mmol/L")) == page
