"""Datasets and the model hub, as a member and a viewer use them."""

import json
import tarfile

import pytest
from playwright.sync_api import expect

from tests.console.fixtures import act, answer, choose, downloaded, from_menu, ready, screenshot
from tests.hub.folders import adapter, whole_model, write_folder

HOSTILE = '<img src=x onerror=alert(1)> 你好 "/"'


@pytest.fixture
def member(site, program):
    program("bwrap")
    return site.colleague()


def test_a_file_is_mapped_previewed_added_browsed_and_deleted(site, member, console, tmp_path):
    rows = [f"{n},Subject {n},Body {n},queue-{n % 14}" for n in range(60)]
    rows += ["60,Late,No queue,", '61,Odd,"{}",queue-0'.format(HOSTILE.replace('"', '""'))]
    (file := tmp_path / "my tickets.csv").write_text("\n".join(["id,Subject,Body,Queue", *rows]))
    page = console.open(member, "/datasets")
    page.get_by_role("link", name="New dataset").click()
    ready(page).get_by_role("button", name="Add dataset").click()
    expect(page.locator("[data-field=source]")).to_contain_text("Upload a file")
    (tmp_path / "page.csv").write_text("<html>")
    page.locator("input[type=file]").set_input_files(tmp_path / "page.csv")
    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_contain_text("is a web page")
    page.get_by_label("Name", exact=True).fill("")
    page.locator("input[type=file]").set_input_files(file)
    expect(preview).to_contain_text("62 records")
    choose(page, "Response", "Queue")
    choose(page, "Prompt", "Several columns")
    page.get_by_label("Prompt template", exact=True).fill("{Subject}: {Bdy}")
    expect(preview).to_contain_text("Did you mean 'Body'?")
    page.get_by_label("Prompt template", exact=True).fill("{Subject}: {Body}")
    expect(preview).to_contain_text("Subject 0: Body 0")
    page.reload()
    expect(page.get_by_text("Upload my tickets.csv again")).to_be_visible()
    page.locator("input[type=file]").set_input_files(file)
    expect(preview).to_contain_text("Subject 0: Body 0")
    expect(preview).to_contain_text("line 62: Queue is empty")
    page.get_by_role("button", name="Add dataset").click()
    expect(page.get_by_role("region", name="Dataset")).to_contain_text("or choose “Skip invalid rows” to import")
    screenshot(page, "dataset-new")
    page.get_by_role("checkbox", name="Skip invalid rows").click()
    page.get_by_role("button", name="Add dataset").click()

    expect(page.get_by_role("region", name="14 labels")).to_be_visible()
    added = member.client.datasets.get("my-tickets")
    assert (added.records, added.skipped, added.task) == (61, 1, "classification")
    screenshot(ready(page), "dataset")
    expected = b"".join(member.client.datasets.export("my-tickets"))
    assert downloaded(page, page.get_by_role("button", name="Download").click).read_bytes() == expected
    page.get_by_role("tab", name="Records").click()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("cell", name="Subject 25: Body 25")).to_be_visible()
    screenshot(page, "dataset-records")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("cell", name="Subject 50: Body 50")).to_be_visible()
    page.reload()
    ready(page).get_by_role("button", name="Previous").click()
    expect(page.get_by_role("cell", name="Subject 25: Body 25")).to_be_visible()
    page.get_by_label("Search records").fill("你好")
    act(page, "61", "Show all of it")
    expect(page.get_by_role("dialog")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0
    answer(page, "Close")
    page.get_by_role("tab", name="Skipped rows").click()
    expect(page.get_by_role("cell", name="Queue is empty")).to_be_visible()

    from_menu(page, "More", "Add a version")
    expect(page.get_by_label("Name", exact=True)).to_have_value("my-tickets")
    (tmp_path / "pairs.json").write_text(json.dumps([{"prompt": "Tea?", "chosen": "Yes.", "rejected": "No."}]))
    ready(page).locator("input[type=file]").set_input_files(tmp_path / "pairs.json")
    expect(preview).to_contain_text("DPO")
    page.get_by_role("button", name="Add dataset").click()
    expect(page.get_by_text("Version 2 ·")).to_be_visible()

    viewer = console.open(site.colleague(role="viewer", tenant=member.tenant), "/datasets")
    expect(viewer.get_by_role("link", name="my-tickets")).to_be_visible()
    screenshot(viewer, "datasets")
    viewer.goto("/datasets/my-tickets?tab=records")
    expect(viewer.get_by_role("cell", name="No.", exact=True)).to_be_visible()
    expect(viewer.locator(".heading .btn")).to_have_count(1)

    from_menu(ready(page), "More", "Share or change")
    choose(page, "ML app", "Chat")
    answer(page, "Save")
    expect(page.get_by_text("Version 2 · 1 record · Chat")).to_be_visible()
    ready(page).get_by_role("tab", name="Versions").click()
    act(page, "my-tickets@2", "Delete")
    answer(page, "Delete")
    expect(page.get_by_text("Version 1 ·")).to_be_visible()
    from_menu(ready(page), "More", "Delete")
    answer(page, "Delete")
    expect(page).to_have_url("/datasets")
    assert [each for each in member.client.datasets.list().items if each.tenant == member.tenant] == []


def test_a_model_is_uploaded_found_shared_and_downloaded_and_its_card_stays_text(site, member, console, tmp_path):
    readme = f"# Mine\n\n{HOSTILE}\n\n![a picture](/a.png) [a link](javascript:alert(1)) [another](/sign-out)\n"
    folder = write_folder(whole_model(tmp_path / "base"), {"README.md": readme.encode(), "more/notes.txt": b"deep"})
    page = console.open(member, "/models")
    page.get_by_role("button", name="Add a model").click()
    page.get_by_label("Name", exact=True).fill("base")
    page.get_by_label("Repository", exact=True).fill("/etc")
    answer(page, "Add")
    expect(page.locator("[data-field=repository]")).to_contain_text("Write it as OWNER/REPO")
    choose(page, "From", "A folder")
    page.get_by_label("A model's folder").set_input_files(folder)
    expect(page.get_by_text("Uploaded.")).to_be_visible()
    page.get_by_label("Field of application").fill("banking")
    page.get_by_label("Description").fill(HOSTILE)
    screenshot(page, "model-add")
    answer(page, "Add")

    expect(page.get_by_role("heading", name="base", level=1)).to_be_visible()
    ready(page).get_by_role("tab", name="Card").click()
    expect(page.locator(".prose").first).to_contain_text(HOSTILE)
    expect(page.get_by_role("region", name="Its own README")).to_contain_text(f"{HOSTILE}a picture")
    assert page.locator(".prose :is(a, img)").count() == 0
    screenshot(page, "model-card")
    with tarfile.open(downloaded(page, lambda: from_menu(page, "More", "Download"))) as archive:
        files = {each.name.removeprefix("base-v1/"): archive.extractfile(each).read() for each in archive}
    assert files.pop("MODEL_CARD.md").decode() == member.client.models.get("base").card
    assert files == {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
    from_menu(page, "More", "Share or describe")
    choose(page, "Shared with", "All tenants")
    answer(page, "Save")
    expect(page.locator("[data-field=share]")).to_contain_text("may not share")
    choose(page, "Shared with", "This tenant")
    answer(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert member.client.models.get("base").share == "tenant"

    member.client.models.add("tuned", adapter(tmp_path / "adapter"), base="base")
    page = console.open(member, "/models")
    names = page.locator("tbody a")
    expect(names.filter(has_text="smollm2-135m")).to_be_visible()
    screenshot(page, "models")
    page.get_by_role("button", name="Add a model").click()
    page.get_by_label("Name", exact=True).fill("base")
    page.get_by_label("Repository", exact=True).fill("someone/other")
    answer(page, "Add")
    expect(page.locator("[data-field=name]")).to_contain_text("That model exists")
    answer(page, "Cancel")
    choose(page, "Field", "banking")
    expect(names).to_have_text(["base@1"])
    page.get_by_role("tab", name="Mine").click()
    expect(names).to_have_text(["base@1", "tuned@1"])
    page.get_by_label("Search models").fill("TUNED")
    expect(names).to_have_text(["tuned@1"])
    names.click()
    page.get_by_role("region", name="Lineage").get_by_role("link", name="base@1").click()
    expect(page.get_by_role("region", name="Lineage").get_by_role("link")).to_have_text("tuned@1")
    expect(page.get_by_role("link", name="Fine-tune this")).to_have_attribute("href", "/new/finetune?model=base@1")
    from_menu(ready(page), "More", "Delete")
    answer(page, "Delete")
    expect(page.get_by_text("It is the base of tuned@1")).to_be_visible()
    page.goto("/models/tuned?tab=versions")
    act(ready(page), "tuned@1", "Delete")
    answer(page, "Delete")
    expect(page).to_have_url("/models")
    assert [each.name for each in member.client.models.list(scope="mine").items] == ["base"]

    viewer = console.open(site.colleague(role="viewer", tenant=member.tenant), "/models/base?tab=files")
    assert downloaded(viewer, lambda: act(viewer, "more/notes.txt", "Download")).read_bytes() == b"deep"
    viewer.get_by_role("button", name="More", exact=True).click()
    expect(viewer.get_by_role("menuitem")).to_have_text(["Download"])
