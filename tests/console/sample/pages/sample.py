"""Every part of the kit on one page, around a real job."""

import time

from trainshed.console import addresses
from trainshed.console.kit.basics import button, card, cluster, code, columns, notice, text
from trainshed.console.kit.charts import Chart
from trainshed.console.kit.forms import Form
from trainshed.console.kit.live import Live, Task
from trainshed.console.kit.page import heading, page
from trainshed.console.kit.table import Action, Column, Table
from trainshed.console.kit.tabs import query_select, tabs
from trainshed.console.kit.transfers import Upload, download
from trainshed.console.kit.values import Bar, Facts, Text, duration, status
from trainshed.console.kit.visit import Visit


@page("/sample/{job_id}", section=addresses.TRAINING)
async def sample(visit: Visit, job_id: str):
    job = await visit.call(lambda client: client.jobs.get(job_id))

    def facts(job):
        Facts({"Name": job.name, "Status": status(job.status), "Created": job.created_at, "Progress": Bar(0.4)})

    async def overview():
        metrics = await visit.call(lambda client: client.jobs.metrics(job_id))
        (loss,) = metrics.series
        series = [{"type": "line", "name": job.name, "data": [*zip(loss.steps, loss.values, strict=True)]}]
        notice(job.message, title="The latest change")
        with columns():
            with card("Facts"):
                Live(visit, lambda client: client.jobs.get(job_id), facts, seconds=0.3)
                code(f"trainshed job logs {job_id}")
            with card("Loss"):
                Chart("Loss", {"legend": {}, "xAxis": {}, "yAxis": {}, "series": series})

    async def log():
        async for line in visit.stream(lambda client: client.logs.lines(job_id, follow=True)):
            text(line, "mono")

    def jobs():
        async def stop(chosen):
            await visit.call(lambda client: [client.jobs.stop(each.id) for each in chosen])

        table = Table(
            visit,
            "Jobs",
            [
                Column("Name", lambda job: Text(job.name, addresses.job(job.id), job.id)),
                Column("Status", lambda job: status(job.status)),
                Column("Run time", lambda job: duration(job.run_seconds), numeric=True),
            ],
            lambda client, ask: client.jobs.list(status=visit.query.get("status").split(), cursor=ask.cursor),
            key=lambda job: job.id,
            bulk=[Action("Stop", stop)],
            filters=["status"],
            seconds=0.3,
        )
        with table.toolbar:
            query_select(visit, "status", "Status", {"": "Any", "failed": "Failed"})

    def new_job():
        async def check():
            await visit.call(lambda client: client.jobs.check({"kind": "training", **form.values()}))
            visit.toast("It would run.")

        async def add(path):
            visit.toast(f"{(await visit.call(lambda client: client.datasets.add('rows', path))).records} records")

        with columns():
            with card("Job"):
                form = Form(visit, keep="job")
                form.lines("command", "Command", "true")
                form.text("code", "Code", hint="A folder.")
                form.select("priority", "Priority", ["low", "medium", "high"], "medium")
                Form(visit).checkbox("other", "A checkbox", True)
                with cluster():
                    form.submit_button("Check", check)
            with card("Files"):
                Upload(visit, "A dataset", add)

    with heading(visit, job.name, above=[("Training", addresses.TRAINING)]):
        button("Block", lambda: time.sleep(600))
        button("Download", lambda: download(visit, "log.html", lambda client: client.logs.raw(job_id)))
    tabs(visit, {"Overview": overview, "Log": lambda: Task(log), "Jobs": jobs, "New job": new_job})
