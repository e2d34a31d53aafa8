import pytest

from trainshed.client.requirements import read_requirements
from trainshed.spec.errors import InvalidInput
from trainshed.spec.jobfile import read_job_file
from trainshed.spec.parse import dump_spec, load_spec, parse_spec


def parse(text):
    return parse_spec({"kind": "training", "command": "x"} | read_job_file(f"{{{text}}}".encode(), "job.yaml").data)


@pytest.mark.parametrize(
    ("text", "field", "words"),
    [
        ("framework: horovod", "framework", "'mpi'"),
        ("framework: tensorflow, roles: {master: {}}", "roles.master", "no such role"),
        ("framework: tensorflow, roles: {chief: {replicas: 2}}", "roles.chief.replicas", "one chief"),
        ("framework: tensorflow, roles: {ps: {}, evaluator: {}}", "roles", "nothing would train"),
        ("framework: tensorflow, roles: {ps: {}, worker: {replicas: 3}}, min_available: 1", "min_available", "least 2"),
        ("framework: mpi, roles: {launcher: {}, worker: {}}, min_available: 1", "min_available", "least 2"),
        ("framework: mpi, roles: {worker: {replicas: 2}}", "roles", "needs a `launcher`"),
        ("roles: {worker: {wait: false}}", "roles", "must wait"),
        ("replicas: 2, env: {TF_CONFIG: a}", "env.TF_CONFIG", "for each replica"),
        ("boot_file: a.py", "command", "not both"),
        ("command: null, boot_file: a.ipynb", "boot_file", ".py or .sh"),
        ("command: null, boot_file: ../a.py", "boot_file", "not in the code's folder"),
        ("command: a | b, args: [c]", "args", "several steps"),
        ('command: [a], args: "it\'s"', "args", "no closing quotation"),
        ("command: bash -c, args: 'a \\ --b'", "args", "begin the script with `|`"),
        ("command: bash -c, args: a; b, inputs: {d: 's3://b'}", "args", "takes --d"),
        ("command: 'bash -c \"$A; b\"', hyperparameters: {a: 1}", "command", "takes the hyperparameters"),
        ("inputs: {d: 's3://b'}, outputs: {d: 's3://b/o'}", "outputs.d", "an input has this name"),
        ("inputs: {d: 's3://b'}, hyperparameters: {d: 1}", "inputs.d", "also a hyperparameter"),
        ("outputs: {d: 's3://b'}, secrets: {d: s}", "outputs.d", "already has a variable"),
        ("inputs: {PATH: 's3://b'}", "inputs.PATH", "pass_as: argument"),
        ("env: {MA_TERMINATION_GRACE_PERIOD_SECONDS: 1m}", "env.MA_TERMINATION_GRACE_PERIOD_SECONDS", "seconds"),
        ("env: {MA_TERMINATION_GRACE_PERIOD_SECONDS: 5}, grace_period: 6s", "grace_period", "sets it too"),
        ("working_dir: $HOME/a", "working_dir", "no other variable"),
        ("local_code_dir: /cache/code", "local_code_dir", "scratch space"),
        ("local_code_dir: /data/code, mounts: [{storage: s, path: /data}]", "local_code_dir", "clashes with /data"),
        ("image: a, mounts: [{storage: s, path: /home}]", "mounts", "the job's folder"),
        ("image: a, requirements: [b]", "requirements", "not both"),
        ("environment: a, requirements: [b]", "requirements", "not both"),
        ("requirements: {numpy: 2}", "requirements", "list of packages"),
        ("requirements: ['-e .']", "requirements", "local path"),
        ("requirements: ['a @ file:///a.whl']", "requirements", "local path"),
        ("annotations: {a/b/c: 1}", "annotations.a/b/c", "DOMAIN/NAME"),
        (f"annotations: {{{'a' * 64}: 1}}", f"annotations.{'a' * 64}", "up to 63"),
        (f"annotations: {{a: {'é' * 2**17}}}", "annotations", "256 KiB"),
    ],
    ids=lambda value: value[:50],
)
def test_refusals(text, field, words):
    with pytest.raises(InvalidInput) as refusal:
        parse(text)
    assert (refusal.value.field, words in refusal.value.message) == (field, True), refusal.value.message


@pytest.mark.parametrize(
    "text",
    [
        "command: 'cat $d/a | wc', inputs: {d: 's3://b'}",
        "inputs: {PATH: {path: 's3://b', pass_as: argument}}, hyperparameters: {d: 1}",
        "command: bash -c, args: \"cut -d \\\\  -f1 'a \\\\ b'\"",
        "command: null, code: 'obs://b/demo', boot_file: 'obs://b/demo/a.py', local_code_dir: /home/ma-user/work",
        "env: {MA_TERMINATION_GRACE_PERIOD_SECONDS: 120}, annotations: {example.com/a_b: 1.10}",
        "requirements: ['--extra-index-url https://a/b', 'a[b] @ git+https://c/d.git', 'e>=1; python_version>\"3\"']",
    ],
)
def test_what_is_accepted_is_accepted_again_once_stored(text):
    spec = parse(text)
    assert dump_spec(parse_spec(dump_spec(spec))) == dump_spec(load_spec(dump_spec(spec))) == dump_spec(spec)


@pytest.mark.parametrize("kind", ["finetune", "evaluation"])
@pytest.mark.parametrize(
    ("key", "advice"), [("roles", "`replicas`"), ("environment", "`image`"), ("requirements", "`image`")]
)
def test_a_key_that_only_training_has_is_refused_with_its_alternative(kind, key, advice):
    with pytest.raises(InvalidInput, match=f"^{key}: .*{advice}"):
        parse_spec({"kind": kind, "model": "a/b", "dataset": "rows", key: "x"})


def test_a_plain_command_has_a_master_only_if_it_names_one():
    assert parse("replicas: 3").role_counts == {"worker": 3}
    assert [*parse("roles: {worker: {replicas: 3}, master: {}}").role_counts.items()] == [("master", 1), ("worker", 3)]


def test_which_roles_are_waited_for():
    def unawaited(roles):
        return parse(f"framework: tensorflow, roles: {roles}").unawaited_roles

    assert unawaited("{chief: {}, worker: {}, evaluator: {}}") == set()
    assert unawaited("{ps: {}, worker: {}, evaluator: {wait: false}}") == {"ps", "evaluator"}
    assert unawaited("{chief: {}, ps: {}, worker: {}}") == {"ps", "worker"}
    assert unawaited("{chief: {}, ps: {}, worker: {wait: true}}") == {"ps"}


def test_a_requirements_file_is_read_with_those_that_it_includes(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "a.txt").write_text("# pinned\r\nsix==1.17.0 \\\r\n    --hash=sha256:00\r\n-r more/b.txt\r\n")
    (tmp_path / "more" / "b.txt").write_text("c @ https://host/c.zip#sha256=00\n")
    assert read_requirements(tmp_path / "a.txt") == ["six==1.17.0 --hash=sha256:00", "c @ https://host/c.zip#sha256=00"]
    (tmp_path / "more" / "b.txt").write_text("--requirement=../a.txt")
    with pytest.raises(InvalidInput, match="includes itself"):
        read_requirements(tmp_path / "a.txt")
    with pytest.raises(InvalidInput, match=r"cannot read .*numpy.*list packages"):
        read_requirements(tmp_path / "numpy")
