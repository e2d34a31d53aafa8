import pytest

from tests.docs.reference import PAGE, TABLES, keys_of, rewritten


def test_the_page_is_that_of_the_spec():
    page = PAGE.read_text()
    assert page == rewritten(page), "docs/job-files.md is stale. Run: python -m tests.docs.reference"


@pytest.mark.parametrize("table", TABLES)
def test_every_key_is_described_where_it_is_declared(table):
    assert [key.path for key in keys_of(table) if not key.description] == []
