from contextlib import closing

import pytest

from tests.databases import SERVER_URL, new_database_url
from trainshed.db.database import Database
from trainshed.spec.errors import Conflict, InvalidInput, Unavailable

needs_server = pytest.mark.skipif(not SERVER_URL, reason="no PostgreSQL server here; `make test` runs these on one")


def test_a_wrong_address_is_refused_without_repeating_it():
    with pytest.raises(InvalidInput, match="postgresql://") as refused:
        Database("mysql://user:hunter2@127.0.0.1/db")
    assert "hunter2" not in refused.value.message


@needs_server
def test_a_missing_database_is_named():
    with pytest.raises(Unavailable, match='"absent" does not exist'):
        Database(f"{SERVER_URL}/absent")


@needs_server
def test_one_server_at_a_time_uses_a_database():
    url = new_database_url()
    with closing(Database(url)), pytest.raises(Conflict, match="Another server"):
        Database(url)


@needs_server
def test_one_setting_puts_the_jobs_in_postgresql(own_site):
    job = own_site.start().run("true")
    assert job.id in own_site.database_text()
    assert not own_site.home.database_file.exists()
