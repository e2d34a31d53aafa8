"""What a list costs must not depend on how many jobs there are. SQLite counts its steps, so nothing is timed."""

from dataclasses import replace

import pytest
from sqlalchemy import event

from tests.controller.rig import Platform
from tests.copies import copy_jobs
from tests.databases import SERVER_URL
from trainshed.services import job_lists, jobs, projects, purging, recycle_bin
from trainshed.services.job_lists import Wanted
from trainshed.services.views import job_page_json
from trainshed.spec.project import ProjectChoice
from trainshed.spec.replies import Job, Page
from trainshed.spec.roles import Role

LISTS = [
    Wanted(),
    Wanted(statuses=["running"]),
    Wanted(statuses=["queued"]),
    Wanted(statuses=["queued", "stopped", "running"]),
    Wanted(kinds=["finetune", "evaluation"]),
    Wanted(kinds=["training"], statuses=["failed"]),
    Wanted(project="quiet"),
    Wanted(tenant="default"),
    Wanted(tenant="default", statuses=["failed"]),
    Wanted(released=True),
    Wanted(search="needle"),
    Wanted(search="nowhere"),
    Wanted(search="HAY"),
]


def stopped(platform, name, **fields):
    return jobs.stop_job(platform.ctx, platform.caller, platform.submit("true", name=name, **fields).id)


def listed(platform, wanted, limit=10, cursor=None, caller=None):
    return job_lists.list_jobs(platform.ctx, caller or platform.caller, wanted, limit=limit, cursor=cursor)


def cost(platform, work):
    """Statements and steps, the second time."""
    engine, statements, steps = platform.ctx.db.engine, [], []

    def count(connection, cursor, statement, *_):
        statements.append(statement)
        cursor.connection.set_progress_handler(lambda: steps.append(1), 1)

    work()
    event.listen(engine, "before_cursor_execute", count)
    work()
    event.remove(engine, "before_cursor_execute", count)
    engine.dispose()
    return len(statements), len(steps)


@pytest.mark.skipif(bool(SERVER_URL), reason="the steps are SQLite's")
def test_lists_and_submissions_cost_the_same_among_five_times_the_jobs(tmp_path):
    platform = Platform(tmp_path)
    with platform.running():
        projects.create_project(platform.ctx, platform.caller, ProjectChoice(name="quiet"))
        platform.submit("true", name="needle", project="quiet")
        recycle_bin.release_job(platform.ctx, platform.caller, stopped(platform, "binned").id)
        hay = stopped(platform, "hay")

    def costs(more_jobs):
        copy_jobs(platform.home.database_file, [hay.id], more_jobs)
        with platform.running():
            found = {"submission": cost(platform, lambda: stopped(platform, "late"))}
            for role in (Role.ADMIN, Role.MEMBER):
                who = replace(platform.caller, role=role)
                for wanted in LISTS:
                    found[role, repr(wanted)] = cost(platform, lambda: listed(platform, wanted, caller=who))  # noqa: B023
                found[role, "name"] = cost(platform, lambda: jobs.look_up_job(platform.ctx, who, "needle", None))  # noqa: B023
            assert cost(platform, lambda: listed(platform, Wanted(), limit=200))[0] == found["admin", repr(Wanted())][0]
            return found

    few, many = costs(500), costs(2000)
    assert {case: (few[case], many[case]) for case in few if many[case][1] > 1.2 * few[case][1]} == {}


def test_a_search_misses_no_job_however_common_its_word(tmp_path, monkeypatch):
    monkeypatch.setattr(job_lists, "_SPARE_CANDIDATES", 1)
    platform = Platform(tmp_path)

    def names(search, **more):
        found, cursor = [], None
        while True:
            page = listed(platform, Wanted(search=search, **more), limit=2, cursor=cursor)
            found += [job.name for job in page.items]
            if (cursor := page.next_cursor) is None:
                return found

    with platform.running():
        assert names("run") == names("\N{COMBINING DOT ABOVE}") == []
        made = [platform.submit("true", name=f"Run {n}") if n < 3 else stopped(platform, f"run {n}") for n in range(9)]
        assert names("rUN") == names(made[0].owner) == [job.name for job in reversed(made)]
        assert names("run", statuses=["queued"]) == ["Run 2", "Run 1", "Run 0"]
        assert names("", statuses=["queued"], kinds=["training"], tenant="default") == ["Run 2", "Run 1", "Run 0"]
        assert names("", statuses=["queued"], kinds=["finetune"]) == names("", tenant="nobody") == []
        assert names(f"run {made[1].id[:7]}") == ["Run 1"]
        assert names(made[1].id[1:]) == []
        recycle_bin.release_job(platform.ctx, platform.caller, made[-1].id)
        assert names("run", released=True) == ["run 8"]
        purging.purge_job(platform.ctx, platform.caller, made[-1].id)
        platform.submit("true", name="Straße 模型")
        assert names("straße") == names("型") == ["Straße 模型"]
        assert len(names("run")) == 8
        assert names("\N{COMBINING DOT ABOVE}") == []
        text = job_page_json(platform.ctx, platform.caller, listed(platform, Wanted()).items[1:], "next")
        page = Page[Job](items=[platform.get(job) for job in reversed(made[:-1])], next_cursor="next")
        assert text.decode() == page.model_dump_json()
