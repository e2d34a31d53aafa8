import os
import shutil

import pytest

from tests.checkpoints.writers import archive, safetensors, trainer_files, write
from trainshed.agent.shipped.whole_checkpoints import read_name, trainer_checkpoint_problem
from trainshed.jobfolder.checkpoints import find_checkpoints, newest_complete
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.parse import parse_spec
from trainshed.storage.working_copy import record_code

SCRIPT = parse_spec({"kind": "training", "command": "true", "outputs": {"train_url": {"path": "s3://bucket/out"}}})


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path, "job")


def problems(folder, spec=SCRIPT):
    return {each.step: each.problem for each in find_checkpoints(folder, spec)}


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("checkpoint-10/", 10),
        ("global_step200/", 200),
        ("iter_0000500/", 500),
        ("epoch=1-step=20.ckpt/", 20),
        ("epoch=1-step=20-val_loss=0.31.ckpt", 20),
        ("resnet50_epoch_3.pth", 3),
        ("model_007.pt", 7),
        ("ckpt-5.index", 5),
        ("checkpoint_12.pth.tar", 12),
        ("ckpt-5.data-00000-of-00001", None),
        ("model-00001-of-00002.safetensors", None),
        ("rng_state_0.pth", None),
        ("tmp-checkpoint-10/", None),
        ("ckpt_10.pt.tmp", None),
        (".ckpt_10.pt", None),
        ("step_100.png", None),
        ("model_1/", None),
        ("epoch_10_lr_0.1/", None),
        ("checkpoints/", None),
    ],
)
def test_names(name, step):
    found = read_name(name.rstrip("/"), is_folder=name.endswith("/"))
    assert (found and found.step) == step


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_trainer_checkpoint_is_complete_only_with_its_last_byte(folder, ranks):
    write(folder.output / "checkpoint-10", trainer_files(10, ranks))
    cut, written = folder.output / "checkpoint-20", {}
    for name, content in trainer_files(20, ranks).items():
        for length in (0, 3, len(content) // 2, len(content) - 1):
            write(cut, written | {name: content[:length]})
            newest, passed_over = newest_complete(find_checkpoints(folder, SCRIPT))
            assert (newest.step, [each.step for each in passed_over]) == (10, [20]), (name, length)
        written[name] = content
    write(cut, written)
    assert problems(folder) == {10: None, 20: None}


def test_every_ranks_random_state_is_needed(folder):
    write(folder.output / "checkpoint-10", trainer_files(10, 3))
    write(late := folder.output / "checkpoint-20", trainer_files(20, 2))
    assert problems(folder)[20] == "it has no rng_state_2.pth"
    assert trainer_checkpoint_problem(str(late), 20, ranks=3) == "it has no rng_state_2.pth"
    assert trainer_checkpoint_problem(str(late), 20, ranks=2) is None


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"trainer_state.json": b'{"global_step": 5}'}, "trainer_state.json is of step 5"),
        ({"trainer_state.json": b"[" * 100_000}, "trainer_state.json is cut short"),
        ({"checkpoint-is-incomplete.txt": b""}, "it holds checkpoint-is-incomplete.txt"),
        ({"adapter_model.safetensors": b"\xff" * 9}, "adapter_model.safetensors is cut short"),
        ({"m.index.json": b'{"weight_map": {"w": "b.bin"}}'}, "m.index.json names b.bin, which is not there"),
    ],
)
def test_what_is_wrong_is_named(folder, changes, problem):
    write(folder.output / "checkpoint-10", trainer_files(10) | changes)
    assert problems(folder) == {10: problem}


def test_a_fine_tunes_first_checkpoint_is_known_to_be_a_trainers(folder):
    write(folder.checkpoint(1), {"adapter_model.safetensors": safetensors()})
    finetune = {"kind": "finetune", "model": "a/b", "dataset": "rows"}
    assert problems(folder) == {1: None}
    assert problems(folder, parse_spec(finetune)) == {1: "it has no trainer_state.json"}
    write(folder.checkpoint(1), trainer_files(1))
    assert problems(folder, parse_spec(finetune | {"stage": "rm"})) == {1: "it has no value_head.safetensors"}


def test_a_scripts_own_checkpoint_is_compared_with_the_one_before(folder):
    write(folder.output / "step_1", {"model_step_1.pt": archive(), "optimizer.pkl": b"\x80" * 1000, "best.txt": b""})
    write(folder.output / "step_2", {"model_step_2.pt": archive()})
    assert problems(folder)[2] == "it has no optimizer.pkl, as the one before it has"
    write(folder.output / "step_2", {"optimizer.pkl": b"\x80" * 500})
    assert problems(folder)[2] == "optimizer.pkl is cut short"
    write(folder.output / "step_2", {"optimizer.pkl": b"\x80" * 990})
    assert problems(folder) == {1: None, 2: None}


def test_files_that_are_saved_side_by_side_are_series_of_their_own(folder):
    write(folder.output, {f"ckpt_{step}_{net}.pt": archive() for step in (1, 2) for net in ("gen", "disc")})
    found = find_checkpoints(folder, SCRIPT)
    assert ([each.problem for each in found], len({each.series for each in found})) == ([None] * 4, 2)


def test_tensorflows_files_are_one_checkpoint_named_by_their_prefix(folder):
    write(
        folder.output, {"ckpt-5.index": b"ab", "ckpt-5.data-00000-of-00001": b"cde", "ckpt-50.data-00000-of-00001": b""}
    )
    (found,) = find_checkpoints(folder, SCRIPT)
    assert (found.path, found.size_bytes, len(found.parts)) == (folder.output / "ckpt-5", 5, 2)


def test_outputs_and_the_working_copy_are_searched_but_not_what_came_with_the_code(folder):
    write(folder.work / "code", {"model_1.pt": archive(), "checkpoint-2/a.pt": archive()})
    assert problems(folder) == {}
    record_code(folder)
    write(folder.work / "code" / "out", {"model_3.pt": archive(), "step_4/sample.png": b"x"})
    write(folder.named_outputs(["train_url"])["train_url"], {"run/model_5.pt": archive()})
    assert problems(folder) == {3: None, 5: None}


def test_links_and_pipes_are_neither_followed_nor_waited_for(folder, tmp_path):
    write(tmp_path / "outside" / "checkpoint-1", trainer_files(1))
    shutil.copytree(tmp_path / "outside" / "checkpoint-1", inside := folder.output / "checkpoint-2")
    (folder.output / "elsewhere").symlink_to(tmp_path / "outside")
    (folder.output / "checkpoint-1").symlink_to(tmp_path / "outside" / "checkpoint-1")
    os.mkfifo(folder.output / "model_3.pt")
    (inside / "trainer_state.json").unlink()
    os.mkfifo(inside / "trainer_state.json")
    assert problems(folder) == {2: "it has no trainer_state.json"}
