"""A command and the server load only what they need. What that is worth, `benchmarks/peers` shows."""

import re

NOWHERE = ("torch", "numpy", "pyarrow", "nicegui", "alembic", "apprise", "kubernetes", "obstore", "psycopg")
NOT_FOR_A_LIST = (
    *("fastapi", "uvicorn", "sqlalchemy", "asyncio", "websockets", "cryptography", "ruamel", "wcmatch", "pygments"),
    *("rich.console", "trainshed.spec.job", "trainshed.spec.catalog", "trainshed.spec.report", "trainshed.cli.model"),
)
NOT_FOR_A_PLAIN_SERVER = (
    *("cryptography", "tensorboard", "jinja2", "rich", "watchfiles", "pydantic.v1", "trainshed.console"),
    "trainshed.backends.kubernetes.backend",
)
#: Python then names each module that it has loaded, on standard error.
VERBOSE = {"PYTHONVERBOSE": "1"}


def loaded(text):
    return set(re.findall(r"(?m)^import '([\w.]+)'", text))


def test_a_list_of_jobs_loads_neither_the_server_nor_the_kinds_of_job(site):
    site.run("true")
    result = site.cli("job", "list", env=VERBOSE)
    assert "succeeded" in result.stdout
    assert {"trainshed.client.jobs", "httpx"} <= (modules := loaded(result.stderr))
    assert modules.isdisjoint((*NOWHERE, *NOT_FOR_A_LIST)), modules & {*NOWHERE, *NOT_FOR_A_LIST}


def test_a_server_that_has_run_a_plain_job_holds_no_heavy_library(own_site):
    own_site.cli("server", "start", "--port=0", env=VERBOSE)
    assert own_site.run("true").status == "succeeded"
    unwanted = {*NOWHERE, *NOT_FOR_A_PLAIN_SERVER, "sqlalchemy.dialects.postgresql"}
    if own_site.database_url:
        unwanted -= {"psycopg", "sqlalchemy.dialects.postgresql"}
    assert {"trainshed.controller.loop", "fastapi"} <= (modules := loaded(own_site.home.server_log.read_text()))
    assert modules.isdisjoint(unwanted), modules & unwanted
