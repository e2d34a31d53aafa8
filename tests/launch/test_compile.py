import json
from pathlib import Path

from tests.launch.builders import HOST, launch
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Image, Inputs, TunedModel, Weights


def test_pytorch_replicas_get_both_families_of_variables():
    worker = launch(command="x", framework="pytorch", replicas=2, resources={"gpu": 2}).replicas[1].command.env
    assert (worker["RANK"], worker["WORLD_SIZE"], worker["MASTER_PORT"]) == ("1", "2", "2000")
    assert (worker["PET_NODE_RANK"], worker["PET_NNODES"], worker["PET_MASTER_PORT"]) == ("1", "2", "2000")
    # Eight CPUs, shared by one process for each of two GPUs.
    assert (worker["PET_NPROC_PER_NODE"], worker["OMP_NUM_THREADS"]) == ("2", "4")


def test_a_lone_plain_command_is_not_made_to_look_distributed():
    assert "RANK" not in launch(command="python train.py").replicas[0].command.env
    assert launch(command="echo $RANK").replicas[0].command.env["RANK"] == "0"
    assert launch(command="x", replicas=2).replicas[1].command.env["RANK"] == "1"


def test_hyperparameters_are_appended_as_single_words():
    values = {"lr": 3e-4, "note": "a b;c", "amp": True}
    assert launch(command=["x"], hyperparameters=values).replicas[0].command.argv == (
        "x",
        "--lr=0.0003",
        "--note=a b;c",
        "--amp=true",
    )
    text = launch(command="x\n", hyperparameters=values).replicas[0].command.argv
    assert text == ("bash", "-c", "x --lr=0.0003 '--note=a b;c' --amp=true")


def test_a_finetune_gets_the_machines_way_to_the_hub_but_not_its_token():
    fields = {"model": "a/b", "dataset": "d", "submitter_env": {"HF_HOME": "/mine"}, "env": {"PIP_X": "job"}}
    (replica,) = launch(kind="finetune", **fields).replicas
    assert (replica.command.env["https_proxy"], replica.command.env["HF_HOME"]) == ("proxy", "/mine")
    assert "HF_TOKEN" not in replica.command.env
    assert replica.setup.env["PIP_X"] == "1"


def test_parameters_win_over_the_preset():
    files = launch(kind="finetune", model="a/b", dataset="d", preset="fast", parameters={"lora_rank": 4}).files
    parameters = json.loads(files["config.json"])["parameters"]
    assert (parameters["epochs"], parameters["lora_rank"], parameters["lora_alpha"]) == (1, 4, 8)
    assert files["trainshed_engine/a.py"] == b"1"


def test_an_evaluation_takes_model_baseline_and_rows_from_its_finetune():
    folder = JobFolder(Path("/jobs"), "tuned")
    inputs = Inputs(tuned=TunedModel(Weights("a/b", folder.adapter), Weights("a/b"), (folder,)))
    config = json.loads(launch(inputs, kind="evaluation", finetune_job="tuned").files["config.json"])
    assert config["model"] == {"base": "a/b", "adapter": "/jobs/tuned/output/adapter", "record": None}
    assert config["baseline"] == {"base": "a/b", "adapter": None, "record": None}
    assert config["dataset_file"] == "/jobs/tuned/output/data/test.jsonl"


def test_a_named_environment_wins_over_the_submitters(tmp_path):
    submitter = {"PATH": "/mine/bin", "VIRTUAL_ENV": "/mine", "CONDA_PREFIX": "/conda"}

    def activated():
        env = launch(Inputs(environment=tmp_path), command="x", submitter_env=submitter).replicas[0].command.env
        return env["PATH"], env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX")

    assert activated() == (f"{tmp_path}/bin:/mine/bin", str(tmp_path), None)
    (tmp_path / "conda-meta").mkdir()
    assert activated() == (f"{tmp_path}/bin:/mine/bin", None, str(tmp_path))


def test_a_members_finetune_has_its_own_cache_and_only_its_build_is_not_confined():
    inputs = Inputs(user_home=Path("/homes/ada"), confined=True, environment=Path("/project"), secrets={"A": "s3cret"})
    compiled = launch(inputs, kind="finetune", model="a/b", dataset="d")
    (replica,) = compiled.replicas
    assert replica.command.env["HOME"] == "/homes/ada"
    assert not {"HF_HOME", "HF_TOKEN", "VIRTUAL_ENV"} & set(replica.command.env)
    assert (replica.confinement.interpreters, replica.confinement.environments) == ((HOST.engine.python,), ())
    assert replica.setup.env["HF_HOME"] == "/server/hf"
    assert "s3cret" not in repr(compiled)


def test_an_engine_job_in_an_image_needs_no_set_up_and_sees_its_files_at_the_containers_paths():
    inputs = Inputs(image=Image("registry/llamafactory"), dataset=Path("/data/d.jsonl"), user_home=Path("/homes/ada"))
    compiled = launch(inputs, kind="finetune", model="a/b", dataset="d")
    (replica,) = compiled.replicas
    assert (replica.setup, replica.command.argv[0]) == (None, "python3")
    assert "PYTHONPATH" not in replica.command.env
    targets = [mount.target for mount in replica.mounts]
    for path in (json.loads(compiled.files["config.json"])["dataset_file"], replica.command.env["HF_HOME"]):
        assert any(Path(path).is_relative_to(target) for target in targets)
