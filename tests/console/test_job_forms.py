"""The forms that make jobs, and algorithms, used as a user would."""

import json
import re

from playwright.sync_api import expect

from tests.console.fixtures import act, answer, press, ready, screenshot
from tests.images.test_archive import image_files, tar_of
from trainshed.spec.jobfile import read_job_file

NAME = '<img src=x onerror=f()> "训练"/1'
FILE = """# mine
kind: training
command: [python, -c, "print('a b')", ""]
metric_patterns: ['err (?P<loss>[0-9.]+)']
queue: nowhere
env: {VERSION: 3.10}
"""


def field(page, label):
    return page.get_by_label(label, exact=True)


def radio(page, group, option):
    return page.get_by_role("radiogroup", name=group, exact=True).get_by_role("radio", name=option, exact=True)


def pick(page, name, option):
    page.locator(f"[data-field='{name}'] .q-field__control").click()
    page.get_by_role("option", name=option).click()


def expect_options(page, name, *beginnings):
    page.locator(f"[data-field='{name}'] .q-field__control").click()
    expect(page.get_by_role("option")).to_have_text([re.compile(f"^{each}") for each in beginnings])
    page.keyboard.press("Escape")
    expect(page.get_by_role("listbox")).to_have_count(0)


def verdict(page):
    return page.get_by_role("status", name="Result of the check")


def job_file(page):
    press(page, "Job file")
    text = field(page, "YAML").input_value()
    answer(page, "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
    return text


def submitted(page, user):
    press(page, "Submit")
    page.wait_for_url(re.compile("/jobs/"))
    return user.client.jobs.get(re.search(r"/jobs/(\w+)", page.url)[1])


def test_a_training_job_is_typed_checked_submitted_and_resubmitted(site, console):
    (code := site.cwd / "src").mkdir()
    (code / "train.py").write_text("import os, sys; print(os.environ['NOTE'], sys.argv[1:])")
    page = console.open(site, "/new/training")
    expect(verdict(page)).to_have_text("Incomplete")
    field(page, "Name").fill(NAME)
    field(page, "Command").fill("python3 train.py")
    field(page, "Arguments").fill("two words\n--flag")
    field(page, "Upload a folder").set_input_files(code)
    expect(field(page, "Code location")).to_have_value(re.compile("sha256:"))
    for noun, name, value in (("hyperparameter", "lr", "1"), ("variable", "NOTE", NAME)):
        press(page, f"Add {noun}")
        field(page, f"Name of {noun} 1").fill(name)
        field(page, f"Value of {noun} 1").fill(value)
    radio(page, "Auto stop", "Custom").check()
    field(page, "Stop after").press_sequentially("1h30m")
    field(page, "GPUs").fill("9")
    expect(page.get_by_text("Needs 9 GPUs, 4 are free.")).to_be_visible()
    expect(page.locator("[data-field='resources.gpu'] .field-error")).not_to_be_empty()
    field(page, "Retries").fill("three")
    press(page, "Submit")
    expect(page.locator("[data-field=retries]")).to_contain_text("'three' is not a whole number")
    expect(field(page, "Retries")).to_be_focused()
    page.evaluate("() => { socket.emit = () => {}; }")  # as while the server is away
    field(page, "Value of hyperparameter 1").fill("3e-4")
    ready(page.reload() and page)
    expect(field(page, "Value of variable 1")).to_have_value(NAME)
    field(page, "Retries").fill("1")
    field(page, "GPUs").fill("1")
    expect(verdict(page)).to_have_text("Ready")
    page.evaluate("() => scrollTo(0, 0)")
    screenshot(page, "new-training")
    job = site.finish(submitted(page, site))
    assert (job.name, job.status, job.spec["timeout"], job.spec["retries"]) == (NAME, "succeeded", "90m", 1)
    assert site.lines(job) == [f"{NAME} ['two words', '--flag', '--lr=0.0003']"]

    page.goto(f"/new/training?job={job.id}")
    expect(field(ready(page), "Stop after")).to_have_value("90m")
    radio(page, "Framework", "PyTorch").check()
    field(page, "Workers").fill("2")
    expect(page.get_by_text(re.compile("Needs 3 GPUs"))).to_be_visible()
    again = submitted(page, site)
    changed = {key for key in job.spec | again.spec if job.spec.get(key) != again.spec.get(key)}
    assert changed == {"framework", "roles"}
    assert {name: role["replicas"] for name, role in again.spec["roles"].items()} == {"master": 1, "worker": 2}

    page.goto("/new/training")
    press(page, "Job file")
    field(page, "Load a job file").set_input_files({"name": "j.yaml", "mimeType": "text/yaml", "buffer": FILE.encode()})
    expect(field(page, "YAML")).to_have_value(FILE)
    screenshot(page, "job-file")
    answer(page, "Apply to the form")
    expect(page.locator("[data-field=queue] .field-error")).to_contain_text("nowhere")
    expect(page.get_by_text("Also set, in the job file: metric_patterns.")).to_be_visible()
    assert job_file(page) == FILE
    pick(page, "queue", re.compile("^default"))
    expect(verdict(page)).to_have_text("Ready")
    loaded, shown = (read_job_file(text.encode(), "").data for text in (FILE, job_file(page)))
    assert shown == loaded | {"queue": "default"}


def test_a_finetune_is_checked_only_when_asked_and_an_evaluation_is_filled_in(site, console):
    user = site.colleague(role="admin")
    (model := site.cwd / "model").mkdir()
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    (model / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": 99, **shape}))
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    (model / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    (model / "tokenizer.json").write_text("{}")
    user.client.models.add("sorter", model, task="classification")
    for name, task, rows in (("intents", "classification", 40), ("intents", None, 50), ("talk", "chat", 40)):
        (file := site.cwd / "rows.csv").write_text(
            "prompt,response\n" + "".join(f"q{n},a{n % 2}\n" for n in range(rows))
        )
        user.client.datasets.add(name, file, task=task)
    user.client.flavors.create(f"{user.tenant}-cpu", cpu=2, tenants=[user.tenant])
    for vendor in ("cpu", "nvidia"):
        (archive := site.cwd / "image.tar").write_bytes(tar_of(image_files(vendor.encode())))
        user.client.images.add(f"for-{vendor}", archive=archive, vendor=vendor)
    card = user.client.flavors.create(f"{user.tenant}-gpu", gpu=1, tenants=[user.tenant])
    user.submit("sleep 600", resources={"cpu": 16})  # so that what the forms submit only waits

    page = console.open(user, "/new/finetune")
    radio(page, "Whose datasets", "Mine").check()  # other tests share theirs with all tenants
    radio(page, "ML app", "Classification").check()
    expect_options(page, "dataset", "intents")
    pick(page, "model", "smollm2-135m@1")
    expect(radio(page, "ML app", "Chat")).to_be_checked()
    expect_options(page, "dataset", "intents", "talk")
    radio(page, "ML app", "All").check()
    pick(page, "model", "sorter@1")
    expect(radio(page, "ML app", "Classification")).to_be_checked()
    page.locator("[data-field=dataset] .q-field__control").click()
    expect(page.get_by_role("option", name="talk")).to_have_count(0)
    page.get_by_role("option", name="intents").click()
    pick(page, "dataset.version", "1 · 40 rows")
    radio(page, "Method", "Full").check()
    expect(radio(page, "Stage", "PPO")).to_be_disabled()
    radio(page, "Method", "LoRA").check()
    radio(page, "Preset", "Fast").check()
    expect(field(page, "Cutoff length")).to_have_attribute("placeholder", "512")
    pick(page, "flavor", card.name)
    radio(page, "Runs in", "Own image").check()
    page.locator("[data-field=image] .q-field__control").click()
    expect(page.get_by_role("option")).to_have_text([re.compile("for-nvidia")])
    page.keyboard.press("Escape")
    radio(page, "Runs in", "Default").check()
    field(page, "Overrides").fill("max_steps: 7")
    page.get_by_role("checkbox", name="Evaluate automatically").click()
    # The server leaves such a model's tokenizer to the job, so this check needs no engine.
    page.get_by_text("Advanced", exact=True).click()
    page.get_by_role("checkbox", name="Run the code").click()
    expect(verdict(page)).to_have_text("Not checked")
    press(page, "Run the check")
    expect(verdict(page)).to_have_text("Ready")
    expect(page.locator("[data-check]")).to_contain_text("7, with 8 rows each")
    page.evaluate("() => scrollTo(0, 0)")
    screenshot(page, "new-finetune")
    field(page, "Learning rate").fill("2e-5")
    expect(page.get_by_text("The job has changed since it was checked.")).to_be_visible()
    expect(verdict(page)).to_have_text("Out of date")
    spec = submitted(page, user).spec
    assert (spec["model"], spec["dataset"], spec["preset"]) == ("sorter@1", "intents@1", "fast")
    assert (spec["parameters"], spec["overrides"]) == ({"learning_rate": 2e-5}, {"max_steps": 7})
    assert spec["evaluate"]["mode"] == "auto"

    page.goto("/new/evaluation")
    expect(verdict(page)).to_have_text("Incomplete")
    expect(page.locator("[data-check] code").first).to_have_text("finetune_job")
    page.goto("/new/evaluation?model=sorter@1&dataset=talk@1")
    radio(ready(page), "Mode", "Judged by a model").check()
    pick(page, "judge.model", "sorter@1")
    radio(page, "Template", "Correctness").check()
    pick(page, "accelerator", "CPU only")
    pick(page, "flavor", f"{user.tenant}-cpu")
    expect(verdict(page)).to_have_text("Ready")
    page.evaluate("() => scrollTo(0, 0)")
    screenshot(page, "new-evaluation")
    spec = submitted(page, user).spec
    assert (spec["model"], spec["dataset"], spec["flavor"]) == ("sorter@1", "talk@1", f"{user.tenant}-cpu")
    assert spec["judge"] == {"model": "sorter@1", "template": "correctness"}
    site.stop_jobs()
    for name in (card.name, spec["flavor"]):
        user.client.flavors.delete(name)


def test_overrides_are_edited_as_yaml_by_keyboard_and_follow_the_job_file(site, console):
    page = console.open(site, "/new/finetune")
    editor, error = field(page, "Overrides"), page.locator("[data-field=overrides] .field-error")

    def retype(text):
        editor.press("Control+a")
        page.keyboard.insert_text(text)
        expect(editor.locator(".yaml-definition")).to_have_text([text.partition(":")[0]])

    editor.wait_for()
    field(page, "LoRA alpha").press("Tab")
    page.keyboard.type("max_steps: 7\nlora_target: [")
    expect(editor.locator(".yaml-definition")).to_have_text(["max_steps", "lora_target"])
    page.keyboard.press("Tab")
    expect(page.get_by_role("checkbox", name="Evaluate automatically")).to_be_focused()
    expect(error).to_contain_text(re.compile("Not valid YAML.*line 2"))
    press(page, "Submit")
    expect(editor).to_be_focused()

    page.evaluate("() => { socket.emit = () => {}; }")  # as while the server is away
    retype("save_steps: 9 # 😀 <b>")
    ready(page.reload() and page)
    expect(editor).to_have_text("save_steps: 9 # 😀 <b>")
    assert read_job_file(job_file(page).encode(), "").data["overrides"] == {"save_steps": 9}

    for _ in range(2):  # the second time, the server sends the same text as the first
        retype("max_steps: 1")
        press(page, "Job file")
        field(page, "YAML").fill("overrides: {seed: 2}")
        answer(page, "Apply to the form")
        expect(editor).to_have_text("seed: 2")
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_an_algorithm_is_saved_edited_started_by_a_colleague_and_deleted(site, console):
    author = site.colleague()
    other = site.colleague(tenant=author.tenant)
    for user in (author, other):
        user.client.secrets.set("key", "a secret value")
    page = console.open(author, "/algorithms")
    page.get_by_role("link", name="New algorithm").click()
    page.wait_for_url(re.compile("/new/algorithm"))
    field(ready(page), "Command").fill("echo one")
    field(page, "Description").fill(NAME)
    press(page, "Add secret")
    field(page, "Variable of secret 1").fill("KEY")
    field(page, "Secret of secret 1").select_option("key")
    press(page, "Save")
    expect(page.locator("[data-field=name]")).to_contain_text("is not a name")
    field(page, "Name").fill("echoes")
    press(page, "Save")
    page.get_by_role("link", name="Edit").click()
    page.wait_for_url(re.compile("/new/algorithm"))
    field(ready(page), "Command").fill("echo two")
    press(page, "Save")
    expect(page.get_by_role("heading", name="Version 2")).to_be_visible()
    expect(page.get_by_role("link", name="echoes@1")).to_be_visible()
    screenshot(page, "algorithm")

    theirs = console.open(other, "/algorithms")
    expect(theirs.get_by_text(NAME)).to_be_visible()
    screenshot(theirs, "algorithms")
    act(theirs, "echoes", "Start a job")
    expect(field(theirs, "Command")).to_have_value("echo two")
    press(theirs, "Give these secrets")
    expect(verdict(theirs)).to_have_text("Ready")
    spec = submitted(theirs, other).spec
    assert (spec["algorithm"], spec["command"], spec["secrets"]) == ("echoes@2", "echo two", {"KEY": "key"})

    press(page, "Delete")
    answer(page, "Delete")
    expect(page.get_by_text("No algorithms yet")).to_be_visible()
    assert author.client.algorithms.list().items == []
