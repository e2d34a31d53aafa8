"""Datasets through a real server: who may use them, where they come from, and what a bad file cannot do."""

import gzip
import json
import zipfile

import psutil
import pytest
from sqlalchemy import select

from tests.datasets.writers import members, parquet, xlsx
from tests.harness import eventually, is_alive
from trainshed.client.local_server import stop_server
from trainshed.db.people import TenantRow
from trainshed.server import open_platform
from trainshed.services.context import Caller
from trainshed.services.tuning_references import pin_references
from trainshed.settings import Settings
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound, TooLarge
from trainshed.spec.roles import Role
from trainshed.spec.tuning import FinetuneSpec

pytestmark = pytest.mark.slow

ROWS = "prompt,completion\na,b\n"


@pytest.fixture
def file(tmp_path):
    def write(content=ROWS):
        (tmp_path / "rows").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "rows"

    return write


def test_a_spreadsheet_becomes_a_described_dataset(site):
    rows = [["Text", "Queue"], *([f"ticket {n}", (n % 2, "000")] for n in (1, 1, 2, 3, 4, 5)), ["unsorted"]]
    (site.cwd / "t.xlsx").write_bytes(xlsx(rows[:2], Tickets=rows))
    add = ("dataset", "add", "tickets", "t.xlsx", "--map", "prompt=text", "--map", "response=queue", "--skip-invalid")
    assert "--sheet" in site.cli(*add, code=2).stderr
    added = site.cli(*add, "--sheet", "Tickets", "--instruction", "Name the queue.").stdout
    assert "(xlsx, sheet 'Tickets', form mapped). Task: classification." in added
    info = " ".join(site.cli("dataset", "info", "tickets").stdout.split())
    for part in ("Duplicates: 1 (16.7%)", "001 4 66.7%", "row 8: queue is empty", r"user: Name the queue.\nticket"):
        assert part in info
    assert site.json("dataset", "update", "tickets", "--task", "Text generation")["task"] == "text_generation"
    assert "tickets@1" in site.cli("dataset", "list", "--task", "text-generation").stdout
    assert "tickets" not in [each.name for each in site.client.datasets.list(task="classification").items]


def test_a_shared_dataset_can_be_used_by_all_and_changed_by_its_own(site, file):
    owner, stranger = site.colleague(), site.colleague().client
    colleague, reference = site.colleague(tenant=owner.tenant).client.datasets, f"{owner.tenant}:jokes"
    owner.client.datasets.add("jokes", file(ROWS + "private,\n"), skip_invalid=True)
    colleague.add("jokes", file())
    with pytest.raises(NotFound):
        stranger.datasets.get(reference)
    with pytest.raises(Forbidden):
        colleague.add("jokes", file(), share="all")

    assert owner.client.datasets.update("jokes", share="all").share == "all"
    seen = stranger.datasets.get(f"{reference}@1")
    assert (seen.reference, seen.skipped, seen.problems, seen.owner) == (f"{reference}@1", 1, [], None)
    assert f"{reference}@2" in [each.reference for each in stranger.datasets.list().items]
    assert json.loads(b"".join(stranger.datasets.export(reference)))["messages"][1]["content"] == "b"
    with pytest.raises(NotFound, match=f"Did you mean the shared one, {reference}"):
        stranger.datasets.get("jokes")
    for refused in (
        lambda: list(stranger.datasets.export(f"{reference}@1", skipped=True)),
        lambda: stranger.datasets.update(reference, share="tenant"),
        lambda: colleague.add("jokes", file(ROWS + "c,d\n")),
        lambda: owner.client.datasets.update("jokes", share="platform"),
    ):
        with pytest.raises(Forbidden):
            refused()

    owner.client.datasets.update("jokes", share="tenant")
    with pytest.raises(NotFound):
        stranger.datasets.get(f"{reference}@1")


def test_a_platform_dataset_goes_by_its_name_and_stays_pinned(own_site, file, program):
    program("bwrap")
    site = own_site.start()
    site.client.datasets.add("basics", file(), share="platform")
    member = site.colleague()
    pinned = member.client.datasets.get("basics").reference
    assert pinned == "default:basics@1"
    with pytest.raises(Forbidden):
        site.colleague(tenant="default", role="manager").client.datasets.add("basics", file(ROWS + "c,d\n"))

    assert member.client.datasets.add("basics", file(ROWS + "c,d\n")).reference == "basics@1"
    assert [member.client.datasets.get(name).records for name in ("basics", pinned)] == [2, 1]
    with pytest.raises(Conflict):
        site.colleague(role="admin").client.datasets.add("basics", file(), share="platform")

    job = member.run('cat "$rows"/*', inputs={"rows": {"dataset": "default:basics", "pass_as": "variable"}})
    assert (job.spec["inputs"]["rows"]["dataset"], len(member.lines(job))) == (pinned, 1)
    assert json.loads(member.lines(job)[0])["messages"][1]["content"] == "b"
    stop_server(site.home)
    with open_platform(site.home, Settings(database_url=site.database_url)) as (ctx, _), ctx.db.read() as session:
        tenant = session.scalars(select(TenantRow).filter_by(name=member.tenant)).one()
        caller = Caller(0, "member", tenant.id, tenant.name, Role.MEMBER, local=False)
        finetune = FinetuneSpec(model="any/model", dataset="default:basics")
        assert pin_references(ctx, session, caller, finetune).dataset == pinned


def test_a_file_is_imported_from_a_storage_of_the_tenant(site, bucket, tmp_path):
    member = site.colleague()
    bucket.register(site, tenants=[member.tenant], prefix="ours")
    bucket.put({"ours/in/rows.parquet": parquet([{"prompt": "a", "completion": "b"}]), "theirs/rows.csv": ROWS})
    added = site.json("dataset", "add", "rows", f"s3://{bucket.name}/ours/in/rows.parquet", env=member.env)
    assert (added["records"], added["filename"]) == (1, f"s3://{bucket.name}/ours/in/rows.parquet")

    (tmp_path / "nfs").mkdir()
    (tmp_path / "nfs" / "rows.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    (tmp_path / "outside.csv").write_text(ROWS)
    (tmp_path / "nfs" / "link.csv").symlink_to(tmp_path / "outside.csv")
    site.client.storages.create(member.tenant, tenants=[member.tenant], path=str(tmp_path / "nfs"))
    assert member.client.datasets.add("rows", f"storage://{member.tenant}/rows.csv.gz").sha256 == added["sha256"]

    for user, address, words in (
        (member, f"s3://{bucket.name}/theirs/rows.csv", "none of the S3 storages"),
        (member, f"storage://{bucket.name}/in", "no file"),
        (member, f"storage://{member.tenant}/link.csv", "no file"),
        (member, "https://example.invalid/rows.csv", "not a storage path"),
        (site.colleague(), f"storage://{member.tenant}/rows.csv.gz", "no storage"),
    ):
        with pytest.raises(InvalidInput, match=words):
            user.client.datasets.add("rows", address)


def test_a_file_that_exhausts_memory_ends_only_its_own_import(site, tmp_path):
    parts, name = members(xlsx([["prompt"], ["a"]])), "xl/sharedStrings.xml"
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for other in parts.keys() - {name}:
            archive.writestr(other, parts[other])
        with archive.open(name, "w") as strings:
            strings.writelines([b"<sst><si><t>", *[b"a" * 2**20] * 600, b"</t></si></sst>"])
    with pytest.raises(TooLarge, match="more than 1 GiB of memory"):
        site.client.datasets.add("bomb", tmp_path / "bomb.xlsx")
    assert psutil.Process(site.address.pid).memory_info().rss < 500 * 2**20
    assert not list(site.home.datasets.glob("draft-*"))


def test_an_import_ends_with_a_killed_server_and_leaves_nothing(own_site, file):
    site = own_site.start()
    endless = gzip.compress(b"prompt\n") + gzip.compress(b"a\n" * 10**6) * 90
    with site.popen("dataset", "add", "endless", file(endless)) as adding:
        eventually(lambda: list(site.home.datasets.glob("draft-*/records")))
        [worker] = [p for p in psutil.Process(site.address.pid).children() if "datasets.worker" in str(p.cmdline())]
        adding.kill()
    site.kill()
    eventually(lambda: not is_alive(worker.pid))
    assert site.start().client.datasets.list().items == []
    assert list(site.home.datasets.iterdir()) == []
