import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.jobfile import read_job_file, read_setting
from trainshed.spec.parse import dump_spec, load_spec, parse_spec

CLEAN = "kind: training\nname: 模型\npriority: high\ncommand: |\n  echo a\n  echo b\nresources:\n  memory: 2Gi\n"
HEAD = "kind: training\ncommand: x\n"
FINETUNE = "kind: finetune\nmodel: a/b\ndataset: d\n"


def load(content):
    file = read_job_file(content.encode() if isinstance(content, str) else content, "job.yaml")
    return parse_spec(file.data, file.locate)


def refusal(content):
    with pytest.raises(InvalidInput) as caught:
        load(content)
    return caught.value


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "---\n# a comment\n" + CLEAN + "env:\n",
        CLEAN.replace("high", "High"),
        CLEAN.replace("high", "3"),
        json.dumps(read_job_file(CLEAN.encode(), "").data, indent="\t"),
    ],
    ids=["bom", "crlf", "utf-16", "empty-key", "capital", "level", "json-with-tabs"],
)
def test_files_as_people_save_them_mean_the_same(content):
    assert dump_spec(load(content)) == dump_spec(load(CLEAN))
    assert load(content).command == "echo a\necho b\n"


@pytest.mark.parametrize(
    ("lines", "field", "words", "line"),
    [
        ("retries: three", "retries", "retries: 'three' is not a whole number", 3),
        ("retries: true", "retries", "not a number", 3),
        ("retries: -1", "retries", "The least is 0", 3),
        ("Priority: High", "Priority", "Did you mean 'priority'?", 3),
        ("priority: urgent", "priority", "'low', 'medium' or 'high'", 3),
        ("resources:\n  gpus: 1", "resources.gpus", "Did you mean 'gpu'?", 4),
        ("resources:\n  memory: 16", "resources.memory", "a number and a unit", 4),
        ("resources: 4", "resources", "not a mapping", 3),
        ("resources:\n\tcpu: 1", None, "tab", 4),
        ("retries: 1\nretries: 2", "retries", "given twice, first on line 3", 4),
        ("env: {A: 1,\n  A: 2}", "env.A", "given twice", 4),
        ("env: {my-var: 1}", "env.my-var", "variable name", 3),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "env.CUDA_VISIBLE_DEVICES", "resources.gpu", 3),
        ('env: {A: "a\\0b"}', "env.A", "NUL", 3),
        ("name: x", "name", "Use 2 to 50", 3),
        ("timeout: soon", "timeout", "such as 90s", 3),
        ("timeout: 0", "timeout", "Leave it out", 3),
        ("replicas: 2\nenv: {MASTER_PORT: 29500}", "env.MASTER_PORT", "for each replica", 4),
        ("replicas: 2\nmin_available: 3", "min_available", "more than the job's 2", 4),
        ("flavor: small\nresources: {cpu: 1}", "flavor", "not both", 3),
        ("mounts: [{storage: a, path: /usr/lib}]", "mounts.0.path", "such as /data", 3),
        ("mounts: [{storage: a, path: /d}, {storage: b, path: /d/e}]", "mounts", "/d/e clashes with /d", 3),
        ("hang_timeout: soon", "hang_timeout", "or off", 3),
        ("framework: jax", "framework", "Use 'pytorch'", 3),
        ("framework: pytorch\nroles: {ps: {}}", "roles.ps", "master, worker", 4),
        ("replicas: 2\nroles: {worker: {}}", "replicas", "not both", 3),
        ("name: !!python/object:os.system x", "name", "not supported", 3),
        ("name:\u00a0pasted\nretries: 1", None, "no-break", 3),
        ("name: [unclosed\nretries: 1", None, "Not valid YAML", 4),
        ("---\nkind: training", None, "single document", 3),
        ("name: a\x07b", None, "U+0007", 3),
    ],
)
def test_a_refusal_names_the_field_the_cause_and_the_line(lines, field, words, line):
    error = refusal(HEAD + lines + "\n")
    assert error.field == field
    assert words in error.message
    assert error.message.endswith(f"(job.yaml, line {line})")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "kind: is required"),
        ("- a\n", "A job is a mapping"),
        ("Kind: training\n", "Did you mean 'kind'? (job.yaml, line 1)"),
        ("kind: fine-tune\n", "Did you mean 'finetune'?"),
        ("kind: training\n", "command: is required, or a `boot_file` (job.yaml)"),
        (HEAD.encode() + b"name: caf\xe9\n", "Save the file as UTF-8 (job.yaml, line 3)"),
        (FINETUNE + "stage: pt\n", "stage: 'pt' is not supported"),
        (FINETUNE + "stage: rm\nmethod: full\n", "method: rm cannot tune all weights"),
        (FINETUNE + "stage: ppo\nmethod: full\n", "method: ppo cannot tune all weights"),
        (FINETUNE + "stage: ppo\n", "reward_model: is required for ppo"),
        (FINETUNE + "stage: rm\nevaluate: {metrics: bleu}\n", "a reward model writes no text"),
        ("kind: finetune\ndataset: d\n", "model: is required"),
        (FINETUNE + "parameters: {learning_rate: fast}\n", "parameters.learning_rate: 'fast' is not a number"),
        ("kind: finetune\nmodel: a/b\ndataset: ./rows.csv\n", "trainshed dataset add"),
        ("kind: evaluation\ndataset: d\n", "either `finetune_job` or `model`"),
    ],
)
def test_other_refusals(content, words):
    assert words in refusal(content).message


@pytest.mark.parametrize(
    ("command", "accepted"),
    [
        ("python train.py --note 'a; b | c' > log 2>&1", True),
        ("# set up\ncd src && export A=1\ntorchrun \\\n  train.py\n", True),
        ('python train.py "$@" | tee log', True),
        ("python train.py | tee log", False),
        ("python train.py  # train it", False),
        ("python train.py\n# done", False),
        ("python train.py\necho done", False),
        ("python train.py &", False),
        ("python train.py;", False),
    ],
)
def test_hyperparameters_are_never_appended_to_the_wrong_command(command, accepted):
    content = json.dumps({"kind": "training", "command": command, "hyperparameters": {"lr": 1}})
    if accepted:
        assert load(content).command == command
    else:
        assert 'Write "$@" where they belong' in refusal(content).message


def test_several_faults_are_reported_together():
    assert len(refusal(HEAD + "retries: x\ntimeout: y\n").message.splitlines()) == 2


def test_text_stays_as_written_and_numbers_are_numbers():
    spec = load("kind: training\nname: 2024\ncommand: [sleep, 1.0, true]\nenv: {A: 007, B: 3.10, C: no, D: 2024-01-02}")
    assert (spec.name, spec.command) == ("2024", ["sleep", "1.0", "true"])
    assert spec.env == {"A": "007", "B": "3.10", "C": "no", "D": "2024-01-02"}
    assert load(FINETUNE + "overrides: {learning_rate: 2e-5, a: no}").overrides == {"learning_rate": 2e-5, "a": "no"}
    assert load(json.dumps({"kind": "training", "command": "echo 🚂"})).command == "echo 🚂"


def test_anchors_and_merges_work():
    roles = "roles:\n  master: {resources: &r {cpu: 2, gpu: 1}}\n  worker: {resources: {<<: *r, cpu: 3}}"
    resources = load(HEAD + "framework: pytorch\n" + roles).roles["worker"].resources
    assert (resources.cpu, resources.gpu) == (3, 1)


@pytest.mark.parametrize(
    "content",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{', '.join([f'*a{i}'] * 9)}]}}\n" for i in range(12)),
        f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 100}]",
        "a: &a [*a]",
        "a: " + "[" * 5000,
    ],
    ids=["aliases", "merges", "long-text", "cycle", "nesting"],
)
def test_bombs_are_refused(content):
    message = refusal(HEAD + content).message
    assert "expands" in message or "nested" in message


def test_a_file_over_the_limit_is_refused_unread():
    with pytest.raises(TooLarge, match="1 MiB"):
        load(HEAD + "#" * 2**20)


@given(st.text("abk:-[]{}&*!|>'\"%@,? \t\n\\<01.e", max_size=40))
def test_any_text_is_read_or_refused(text):
    try:
        spec = load(HEAD + "hyperparameters:\n  a: " + text)
    except InvalidInput as error:
        assert "job.yaml" in error.message
    else:
        assert load_spec(json.loads(json.dumps(dump_spec(spec), allow_nan=False))).command == "x"


def test_settings_read_like_lines_of_a_file():
    assert read_setting("parameters.learning_rate=1e-4") == ("parameters.learning_rate", 1e-4)
    assert read_setting("env.A=007: #x") == ("env.A", "007: #x")
    assert read_setting("command=[echo, 1]") == ("command", ["echo", "1"])
    assert read_setting("timeout=") == ("timeout", None)
    with pytest.raises(InvalidInput, match="PATH=VALUE"):
        read_setting("retries")


def test_a_stored_spec_reads_back_and_tolerates_keys_of_a_later_release():
    spec = load(FINETUNE + "evaluate: true\ntimeout: 90m\nresources: {memory: 2GB}\n")
    stored = dump_spec(spec)
    assert load_spec(stored | {"later": 1, "resources": stored["resources"] | {"npu": 1}}) == spec
    assert (stored["timeout"], stored["resources"], stored["evaluate"]["mode"]) == (
        "90m",
        {"memory": "2GB"},
        "auto",
    )
