"""Metrics in TensorBoard's event files."""

import math
import os
import time

import numpy
import pytest
from tensorboard.compat.proto import event_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from tests.harness import eventually, python, until_exists
from tests.watching.replica import points
from tests.watching.writers import write_simple, write_tensors
from trainshed.agent.metrics.event_records import EventReader
from trainshed.agent.metrics.search import Search


def started(replica, **watch):
    running = replica(**watch)
    # Time stamps of files are coarse.
    began, probe = time.time_ns(), running.files.folder / "probe"
    eventually(lambda: probe.touch() or probe.stat().st_ctime_ns > began)
    return running


@pytest.mark.parametrize("write", [write_simple, write_tensors])
def test_both_forms_are_read_however_the_bytes_arrive(tmp_path, write):
    content = write(tmp_path / "real", loss=[0.1, -2.5, math.inf]).read_bytes()
    reader, events = EventReader(), []
    with open(tmp_path / "growing", "w+b", buffering=0) as file:
        for start in range(0, len(content), 7):
            file.write(content[start : start + 7])
            events += filter(None, reader.read(file.fileno()))
    assert [(e.step, e.scalars) for e in events] == [(1, {"loss": 0.1}), (2, {"loss": -2.5}), (3, {"loss": math.inf})]


def test_a_tensor_of_any_number_type_is_a_scalar_unless_its_first_event_said_otherwise(replica):
    running = started(replica)
    given = {kind: numpy.array(-3, kind) for kind in ("float16", "float32", "float64", "int32", "int64")}
    with open(running.folder.output / "x.tfevents", "wb") as file:
        for step in (0, 2**40):
            event = event_pb2.Event(step=step)
            for tag, array in {**given, "vector": numpy.ones(2), "text": "words", "marker": 1.0}.items():
                value = event.summary.value.add(tag=tag, tensor=make_tensor_proto(array))
                if step == 0:
                    value.metadata.plugin_data.plugin_name = "hparams" if tag == "marker" else "scalars"
            packed = event.summary.value.add(tag="packed", tensor=make_tensor_proto(numpy.float64(0))).tensor
            packed.ClearField("double_val")
            packed.tensor_content = numpy.float64(-3).tobytes()
            RecordWriter(file).write(event.SerializeToString())
    assert running.end().points == {tag: {0: -3, 2**40: -3} for tag in [*given, "packed"]}


def test_runs_are_named_and_win_over_the_same_values_printed(replica):
    running = started(replica)
    write_tensors(running.folder.output / "logs/20260105-101010/train", epoch_loss=[2, 1], lr=[0.5])
    write_tensors(running.folder.output / "logs/20260105-101010/validation", epoch_loss=[3])
    assert running.end("step 50 loss=2 val_loss=3 acc=0.5\n").points == {
        "train/epoch_loss": {1: 2, 2: 1},
        "train/lr": {1: 0.5},
        "validation/epoch_loss": {1: 3},
        "acc": {50: 0.5},
    }


def test_a_later_attempt_carries_on_a_series_and_reads_no_old_file(replica):
    first = started(replica)
    write_simple(first.folder.output / "runs/Jan05_10-00-00_box", note="a large record " * 10_000, loss=[5, 4, 3])
    first.end()
    second = started(replica, attempt=2)
    write_tensors(first.folder.output / "runs/Jan05_11-00-00_box", first_step=3, loss=[2, 1])
    assert second.end().points == {"loss": {1: 5, 2: 4, 3: 2, 4: 1}}
    assert b"10-00-00" not in second.files.found_points.read_bytes()


def test_runs_of_one_attempt_stay_apart(replica):
    running = started(replica)
    for name, loss in (("version_0", 1), ("version_1", 2)):
        write_simple(running.folder.output / "logs" / name, loss=[loss])
    assert running.end().points == {"version_0/loss": {1: 1}, "version_1/loss": {1: 2}}


def test_links_pipes_damage_and_secrets(replica, tmp_path):
    running = started(replica, secrets=["hunter2"])
    output, outside = running.folder.output, write_simple(tmp_path / "outside", private=[1])
    (output / "link.tfevents").symlink_to(outside)
    (output / "runs").symlink_to(outside.parent)
    os.mkfifo(output / "pipe.tfevents")
    (output / os.fsdecode(b"junk\xff.tfevents")).write_bytes(b"not an event file")
    damaged = write_tensors(output / "logs", key_hunter2=[1, 2])
    damaged.write_bytes(damaged.read_bytes()[:-1] + bytes([damaged.read_bytes()[-1] ^ 1]))
    assert running.end().points == {"key_***": {1: 1}}
    assert ["is damaged at byte" in warning for warning in running.metrics.warnings] == [True, True]


def test_a_huge_tree_is_not_listed_again_and_hides_no_new_run(tmp_path, monkeypatch):
    for number in range(2500):
        (tmp_path / "data" / str(number) / "part").mkdir(parents=True)
    (tmp_path / "a/b/c/d").mkdir(parents=True)
    monkeypatch.setattr("trainshed.agent.metrics.search._SETTLED_NANOSECONDS", 0)
    search = Search(str(tmp_path), began := time.time_ns())
    assert list(filter(None, search.walk())) == []

    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    file = tmp_path / "a/b/c/d/x.tfevents"
    eventually(lambda: file.unlink(missing_ok=True) or file.touch() or file.stat().st_ctime_ns > began)
    assert (list(filter(None, search.walk())), len(listed)) == (["a/b/c/d/x.tfevents"], 1)


WRITE_AND_WAIT = """
import os, sys, time, tensorboardX
from tensorboard.summary import Writer
name, go = sys.argv[1:]
with_pid, without = Writer("runs/shared"), tensorboardX.SummaryWriter(f"runs/{name}", flush_secs=0.1)
with_pid.add_scalar(f"{name}_a", 1, 1), with_pid.flush(), without.add_scalar(f"{name}_b", 1, 1)
while not os.path.exists(go):
    time.sleep(0.05)
with_pid.add_scalar(f"{name}_a", 2, 2), with_pid.close(), without.close()
"""


@pytest.mark.slow
def test_jobs_that_run_in_one_folder_each_get_only_their_own_while_they_write(site):
    write_simple(site.cwd / "runs/old", old=[1])
    jobs = {name: site.submit(python(WRITE_AND_WAIT, name, "go"), in_place=str(site.cwd)) for name in ("one", "two")}
    for name, job in jobs.items():
        eventually(lambda: len(site.client.jobs.metrics(job.id).series) >= 2)  # noqa: B023
        assert points(site.client.jobs.metrics(job.id)) == {f"{name}_a": {1: 1}, f"{name}_b": {1: 1}}
    # Stacks make a supervisor search at once. Of a file that names no process, it can tell the owner only while open.
    for job in jobs.values():
        site.client.jobs.stacks(job.id)
    (site.cwd / "go").touch()
    for name, job in jobs.items():
        assert site.finish(job).progress.step == 2
        assert points(site.client.jobs.metrics(job.id)) == {f"{name}_a": {1: 1, 2: 2}, f"{name}_b": {1: 1}}


@pytest.mark.slow
def test_each_of_a_jobs_folders_is_read_once_for_all_replicas_while_the_server_is_down(own_site, tmp_path):
    site = own_site.start("--cpus=2")
    places = {"board": "$TRAINSHED_TENSORBOARD_DIR", "output": "$TRAINSHED_OUTPUT_DIR/x", "work": "runs/y"}
    files = {tag: write_simple(tmp_path / tag, **{tag: [1]}) for tag in places}
    copy = "; ".join(f"mkdir -p {place}; cp {files[tag]} {place}" for tag, place in places.items())
    go, done = site.cwd / "go", site.cwd / "done"
    job = site.submit(
        f"{until_exists(go)}; if [ $RANK = 0 ]; then {copy}; touch {done}; else echo step 3 loss=2; fi", replicas=2
    )
    eventually(lambda: site.status(job) == "running")
    site.kill()
    go.touch()
    eventually(done.exists)
    metrics = site.start().client.jobs.metrics(site.finish(job).id)
    expected = {("worker-0", tag) for tag in places} | {("worker-1", "loss")}
    assert sorted((series.replica, series.name) for series in metrics.series) == sorted(expected)
