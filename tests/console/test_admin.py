"""Administration, as an administrator, a manager, a member and a viewer use it."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.console.admin_pages import copy_once, enter, finish, overhear, refused, row, visit
from tests.console.fixtures import act, answer, press, ready, screenshot
from tests.containers.images import layer, write_archive
from tests.containers.registry import Registry
from tests.harness import Site, eventually
from tests.judges.stand_in import StandInJudge
from tests.notifications.receivers import MailReceiver, WebReceiver
from trainshed import Client

MARKUP = "<img src=x onerror=alert(1)>{{ 1+1 }} 模型\"'"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its own, since these tests change what every job depends on."""
    with closing(Site(tmp_path_factory.mktemp("admin")).start("--cpus=16", "--gpus=4", "--memory=64Gi")) as site:
        yield site


def test_a_new_tenants_user_finds_nothing_of_another_tenant(site, console, tmp_path):
    rival, mark = site.colleague(role="manager", tenant="rival-team", name="rival-boss"), "rival-thing"
    site.client.queues.create(mark, tenants=[rival.tenant])
    rival.client.projects.create(mark)
    rival.client.topics.create(mark)
    rival.client.secrets.set(mark, "a value", project=mark)
    rival.client.algorithms.create(mark, {"kind": "training", "command": "true"})
    (tmp_path / "rows.jsonl").write_text(json.dumps({"instruction": "Why?", "output": "Because."}) + "\n")
    rival.client.datasets.add(mark, tmp_path / "rows.jsonl")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "model.pt").touch()
    rival.client.models.add(mark, tmp_path / "model", share="tenant")
    job = rival.run("true", name=mark, project=mark)

    page = console.open(site, "/admin")
    press(page, "New tenant")
    finish(page, "Create", name="vision")
    visit(page, "Queues")
    press(page, "New queue")
    enter(page, name="research", tenants=["vision"], max_gpu="2", max_memory="lots")
    refused(page, "Create", "max_memory", "is not a size")
    screenshot(page, "admin-new-queue")
    finish(page, "Create", max_memory="32Gi")
    expect(row(page, "research")).to_contain_text("0 of 2")
    screenshot(page, "admin-queues")
    visit(page, "Tenants")
    expect(row(page, "vision")).to_contain_text("research")
    screenshot(page, "admin-tenants")
    act(page, "vision", "New user")
    enter(page, name="ada", role=["Manager"])
    answer(page, "Create")
    token = copy_once(page)
    assert token not in page.content()

    ada = console.stranger(site.address.url)
    ada.goto("/admin/users")
    ada.get_by_role("link", name="Use a token instead").click()
    ada.get_by_label("Token").fill(token)
    ada.keyboard.press("Enter")
    expect(row(ada, "ada")).to_contain_text("vision")

    def look(tab, address):
        status = tab.goto(address).status
        expect(ready(tab).locator(".skeleton")).to_have_count(0)
        return status

    # The administrator's look shows that each address is right, and would give the name away.
    lists = ["/training", "/datasets", "/models", "/algorithms", "/projects"]
    for address in [*lists, *(f"/admin/{each}" for each in ("queues", "secrets", "topics", "audit"))]:
        assert look(page, f"{address}?tenant={rival.tenant}") == look(ada, f"{address}?tenant={rival.tenant}") == 200
        expect(page.locator("#page")).to_contain_text(mark)
        assert "rival" not in ada.locator("body").inner_text(), address
    console.allow("status of 40[34]")
    pasted = [f"/jobs/{job.id}", f"/models/{rival.tenant}:{mark}", "/admin/users/rival-boss"]
    for address in [*pasted, *(f"/{each}/{mark}" for each in ("datasets", "algorithms", "projects", "admin/topics"))]:
        assert page.request.get(f"{address}?tenant={rival.tenant}").status == 200, address
        assert look(ada, f"{address}?tenant={rival.tenant}") == 404, address
        expect(ada.get_by_role("heading", name="Not found")).to_be_visible()
    assert look(ada, "/admin/tenants") == 403
    assert look(ada, "/") == 200
    assert "rival" not in ada.locator("body").inner_text()


def test_an_administrator_shapes_where_jobs_run(site, console, tmp_path):
    client = site.client
    site.colleague(tenant="speech")
    client.storages.create("corpora", path=str(tmp_path))
    page = console.open(site, "/admin/pools?tenant=speech")
    press(page, "New pool")
    finish(page, "Create", name="east", region=MARKUP)
    expect(row(page, "east")).to_contain_text(MARKUP)
    screenshot(page, "admin-pools")

    visit(page, "Nodes")
    act(page, "local", "Reserve GPUs")
    finish(page, "Save", reserve_gpus=["GPU 0", "GPU 2"])
    expect(row(page, "local")).to_contain_text("Reserved: #0, #2")
    screenshot(page, "admin-nodes")
    act(page, "local", "Reserve GPUs")
    finish(page, "Save", reserve_gpus=["GPU 0"])
    expect(row(page, "local")).to_contain_text("Reserved: #2")
    act(page, "local", "Drain")
    finish(page, "Drain")
    expect(row(page, "local")).to_contain_text("Draining")
    act(page, "local", "Uncordon")
    expect(row(page, "local")).to_contain_text("Ready")
    act(page, "local", "Edit")
    finish(page, "Save", pool=["east"])
    assert client.nodes.get("local").pool == "east"
    client.nodes.update("local", pool="default")

    visit(page, "Flavors")
    press(page, "New flavor")
    enter(page, name="quarter", cpu="1.5", memory="8Gi", gpu_compute_percent="25", accelerator="H100")
    refused(page, "Create", "gpu", "needs a card")
    screenshot(page, "admin-new-flavor")
    finish(page, "Create", gpu="1")
    act(page, "quarter", "Edit")
    enter(page, memory="", scratch="1Gi")
    client.flavors.update("quarter", cpu=3)  # by someone else, while the dialog is open
    finish(page, "Save")
    flavor = client.flavors.get("quarter")
    assert (flavor.cpu, flavor.memory, flavor.scratch, flavor.gpu_compute_percent) == (3, None, "1Gi", 25)
    screenshot(page, "admin-flavors")
    act(page, "quarter", "Delete")
    finish(page, "Delete")
    expect(row(page, "quarter")).to_have_count(0)

    visit(page, "Environments")
    press(page, "New environment")
    finish(page, "Create", name="torch", path=sys.prefix)
    screenshot(page, "admin-environments")
    visit(page, "Policies")
    act(page, "speech", "Edit")
    press(page, "Add mount")
    page.get_by_label("Storage of mount 1").select_option("corpora")
    page.get_by_label("Path of mount 1").fill("/data")
    page.get_by_label("Read-only of mount 1").check()
    enter(page, max_gpu="0", environment=["torch"], share_models=["Not allowed"])
    screenshot(page, "admin-edit-policy")
    finish(page, "Save")
    press(page, "New project policy")
    finish(page, "Create", max_priority=["Low"])
    mounts = [{"storage": "corpora", "path": "/data", "read_only": True}]
    assert {each.project: each.settings for each in client.policies.list().items} == {
        None: {"max_gpu": 0, "environment": "torch", "share_models": False, "mounts": mounts},
        "default": {"max_priority": "low"},
    }
    screenshot(page, "admin-policies")
    act(page, "speech/default", "Remove")
    finish(page, "Remove")
    expect(row(page, "speech/default")).to_have_count(0)

    visit(page, "Audit trail")
    page.get_by_role("searchbox", name="Action").fill("pool")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text(f"region: {MARKUP}")
    page.go_back()
    expect(row(page, "policy.update")).to_have_count(3)
    expect(page.get_by_role("searchbox", name="Action")).to_have_value("")
    screenshot(page, "admin-audit")


def test_keys_reach_their_services_and_never_come_back(site, console, bucket, request):
    request.addfinalizer((judge := StandInJudge()).close)
    request.addfinalizer((receiver := WebReceiver()).close)
    member = site.colleague(tenant="keys")
    page = console.open(site, "/admin/queues")
    heard = overhear(page)

    visit(page, "Storages")
    press(page, "New storage")
    enter(page, name="lab", path="/left/behind", type=["S3 bucket"], **bucket.settings | {"secret_key": "wrong-key"})
    refused(page, "Create", "secret_key", "key")
    screenshot(page, "admin-new-storage")
    finish(page, "Create", secret_key=bucket.settings["secret_key"])
    act(page, "lab", "Edit")
    finish(page, "Save", tenants=["keys"], prefix="runs")  # which tries the stored keys
    storage = site.client.storages.get("lab")
    assert (storage.tenants, storage.prefix, storage.read_only) == (["keys"], "runs", True)
    screenshot(page, "admin-storages")

    visit(page, "Judges")
    press(page, "New judge")
    enter(page, name="big", url=judge.url, model="wise-70b", api_key="judge-key-51c9", parameters="{")
    refused(page, "Create", "parameters", "not JSON")
    finish(page, "Create", parameters='{"temperature": null}')
    act(page, "big", "Edit")
    finish(page, "Save", concurrency="2")
    calls = []
    judge.respond_to_trial = lambda call: calls.append(call) or f"{MARKUP} [[4]]"
    act(page, "big", "Test")
    expect(page.get_by_role("dialog")).to_contain_text(f"{MARKUP} [[4]]")
    screenshot(page, "admin-judges")
    finish(page, "Done")
    assert "judge-key-51c9" in repr(calls) and "temperature" not in repr(calls)
    act(page, "big", "Remove the key")
    finish(page, "Remove the key")
    eventually(lambda: not site.client.judges.get("big").has_key)

    visit(page, "Notifiers")
    press(page, "New notifier")
    enter(page, name="hook", url=f"http://{receiver.place}/hook-key-77d0", signing_secret=True)
    answer(page, "Create")
    signing_secret = copy_once(page)
    act(page, "hook", "Edit")
    enter(page, tenants=["keys"])
    screenshot(page, "admin-notifiers")
    finish(page, "Save")

    mine = console.open(member, "/admin")
    heard_by_member = overhear(mine)
    expect(row(mine, "default")).to_be_visible()
    expect(mine.locator("#page").get_by_role("button")).to_have_count(0)
    visit(mine, "Topics")
    press(mine, "New topic")
    finish(mine, "Create", name="team")
    expect(mine).to_have_url("/admin/topics/team")
    press(mine, "Subscribe")
    finish(mine, "Subscribe", events=["JobFailed"])
    press(mine, "Send a trial")
    expect(mine.get_by_role("dialog")).to_contain_text("It took the message.")
    finish(mine, "Done")
    assert receiver.requests[0].is_signed_with(signing_secret)
    receiver.status = 500
    job = member.run("false", notify="team")
    expect(row(mine, job.id)).to_contain_text("500")
    screenshot(mine, "admin-topic")
    act(mine, "hook", "Unsubscribe")
    finish(mine, "Unsubscribe")
    expect(mine.get_by_text("No subscribers yet")).to_be_visible()

    visit(mine, "Secrets")
    value = "  first-line-90ab\nsecond 行"
    press(mine, "New secret")
    finish(mine, "Create", name="pem", value="soon replaced")
    press(mine, "New secret")
    enter(mine, name="pem", value=value)
    refused(mine, "Create", "name", "already")
    screenshot(mine, "admin-secrets")
    finish(mine, "Cancel")
    act(mine, "pem", "Replace value")
    finish(mine, "Replace", value=value)
    job = member.run('printf %s "$PEM" | od -An -v -tx1', secrets={"PEM": "pem"})
    assert bytes.fromhex("".join(member.lines(job))).decode() == value

    everything = "".join(heard + heard_by_member)
    assert "wise-70b" in everything and "pem" in everything
    for key in (*bucket.minio.keys.values(), "wrong-key", "judge-key-51c9", "hook-key-77d0", "first-line-90ab"):
        assert key not in everything


def test_images_come_from_a_registry_or_an_upload(site, console, program, tmp_path, request):
    program("docker-registry"), program("htpasswd")
    request.addfinalizer((registry := Registry(tmp_path)).close)
    archive = write_archive(tmp_path / "saved.tar", [layer({"/a": b"text"})])
    registry.push(archive, "base/torch", "2.10")
    site.client.secrets.set("login", ":".join(registry.credentials), project="default")

    page = console.open(site, "/admin/registries")
    press(page, "New registry")
    finish(page, "Create", name="main", address=f"{registry.host}/base", insecure=True)
    act(page, "main", "Sync")
    enter(page, registry_secret=["login"], framework="pytorch")
    screenshot(page, "admin-registries")
    answer(page, "Sync")
    expect(page.get_by_role("dialog", name="Synced")).to_contain_text("torch:2.10")

    page = console.open(site.colleague(tenant="tools"), "/admin/images")
    press(page, "Add image")
    enter(page, name="lint", source=["An uploaded archive"], framework="tensorflow", description=MARKUP)
    refused(page, "Add", "archive", "Choose a file")
    page.locator("input[type=file]").set_input_files(archive.path)
    expect(page.locator("[data-field=archive] > .field-error")).to_be_empty()
    screenshot(page, "admin-add-image")
    finish(page, "Add")
    act(page, "tools::lint:latest", "Edit")
    finish(page, "Save", share=["All tenants"], scenarios=["Evaluation"])
    image = site.client.images.get("tools::lint")
    assert (image.share, image.scenarios, image.description) == ("all", ["evaluation"], MARKUP)
    press(page, "Actions for torch:2.10")
    expect(page.get_by_role("menuitem")).to_have_text(["Details"])
    screenshot(page, "admin-images")
    page.get_by_role("menuitem").click()
    expect(page.get_by_role("dialog")).to_contain_text(registry.host)
    finish(page, "Done")
    page.get_by_role("searchbox", name="Framework").fill("pytorch")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.go_back()
    act(page, "tools::lint:latest", "Delete")
    finish(page, "Delete")
    eventually(lambda: [each.name for each in site.client.images.list().items] == ["torch"])


def test_a_manager_runs_the_tenants_users_and_a_viewer_is_offered_no_change(site, console):
    manager, other = site.colleague("manager", "lab", "grace"), site.colleague(tenant="lab", name="lin@example.com")
    other.client.topics.create("news")
    page = console.open(manager, "/admin")
    act(page, "lin@example.com", "Change role")
    finish(page, "Save", role=["Viewer"])
    act(page, "lin@example.com", "Set password")
    enter(page, password="short", again="short")
    refused(page, "Save", "password", "too short")
    finish(page, "Save", password="long enough now", again="long enough now")
    expect(row(page, "lin@example.com")).to_contain_text("Set")
    screenshot(page, "admin-users")

    viewer = console.open(other, "/admin/topics/news")
    expect(viewer.get_by_text("No subscribers yet")).to_be_visible()
    expect(viewer.locator("#page").get_by_role("button")).to_have_count(0)
    visit(viewer, "Topics")
    expect(row(viewer, "news")).to_be_visible()
    expect(viewer.locator("#page").get_by_role("button")).to_have_count(0)
    expect(viewer.get_by_role("link", name="Users")).to_have_count(0)

    page.get_by_role("link", name="lin@example.com").click()
    expect(page.get_by_role("heading", name="Tokens")).to_be_visible()
    press(page, "New token")
    enter(page, name="for a script")
    answer(page, "Create")
    with Client(site.address.url, copy_once(page)) as client:
        assert (client.whoami().user, client.whoami().role) == ("lin@example.com", "viewer")
    screenshot(page, "admin-user")
    visit(page, "Projects")
    page.get_by_role("button", name="Project: All").click()
    page.get_by_role("menuitem", name="default").click()
    expect(page).to_have_url("/admin/projects?project=default")
    visit(page, "Users")
    act(page, "lin@example.com", "Disable")
    finish(page, "Disable")
    expect(viewer.get_by_role("heading", name="Sign in")).to_be_visible()
    act(page, "lin@example.com", "Enable")
    expect(row(page, "lin@example.com")).to_contain_text("Enabled")


@pytest.fixture
def mail():
    """Started on another thread, since the browser's event loop has this one."""
    with ThreadPoolExecutor() as thread, closing(thread.submit(MailReceiver).result()) as receiver:
        yield receiver


def test_an_administrator_promotes_cordons_subscribes_by_mail_and_deletes(site, console, mail):
    client = site.client
    site.colleague(tenant="ops", name="noor")
    client.notifiers.create("mail", url=mail.url(), recipients=["*@example.com"], tenants=["ops"])
    page = console.open(site, "/admin/users")
    act(page, "noor", "Change role")
    finish(page, "Save", role=["Administrator"])
    expect(page.get_by_text("noor is now an administrator.")).to_be_visible()
    assert client.users.get("noor").role == "admin"

    visit(page, "Nodes")
    act(page, "local", "Cordon")
    eventually(lambda: client.nodes.get("local").state == "cordoned")
    expect(row(page, "local")).to_contain_text("Cordoned")
    client.nodes.update("local", cordoned=False)

    visit(page, "Tenants")
    act(page, "ops", "Switch to it")
    expect(page.get_by_role("button", name="Tenant: ops")).to_be_visible()
    page.goto("/admin/secrets")
    press(page, "New secret")
    finish(page, "Create", name="short-lived", project=["default"], value="x")
    act(page, "short-lived", "Delete")
    finish(page, "Delete")
    expect(row(page, "short-lived")).to_have_count(0)

    visit(page, "Topics")
    press(page, "New topic")
    finish(page, "Create", name="night")
    expect(page.get_by_text("No subscribers yet")).to_be_visible()
    press(page, "Subscribe")
    enter(page, notifier=["mail"], address="noor@elsewhere.example")
    refused(page, "Subscribe", "address", "*@example.com")
    finish(page, "Subscribe", address="noor@example.com", events=["JobFailed"])
    act(page, "noor@example.com", "Choose events")
    finish(page, "Save", events=["JobStarted"])
    expect(page.get_by_role("table", name="Subscribers")).to_contain_text("JobStarted, JobFailed")
    press(page, "Send a trial")
    expect(page.get_by_role("dialog")).to_contain_text("It took the message.")
    assert [recipients for recipients, _ in mail.mails] == [["noor@example.com"]]
    finish(page, "Done")
    visit(page, "Topics")
    act(page, "night", "Delete")
    finish(page, "Delete")
    expect(page.get_by_text("No topics yet")).to_be_visible()
