"""The examples, as a member's confined jobs, with the real frameworks."""

import json

import pytest

from tests.frameworks.examples import check_example_trains

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.mark.parametrize(
    ("example", "changes"),
    [
        ("tensorflow", {}),
        ("mpi", {}),
        ("mpi", {"replicas": None, "roles": {"launcher": {}, "worker": {"replicas": 2}}}),
        ("deepspeed", {}),
        ("deepspeed", {"command": "torchrun train.py"}),
    ],
    ids=["tensorflow", "mpi", "mpi-roles", "deepspeed", "deepspeed-torchrun"],
)
def test_two_replicas_train_one_model(member, frameworks, program, example, changes):
    if example == "mpi":
        program("mpirun")
    check_example_trains(member, example, changes | {"environment": frameworks})


PARAMETER_SERVERS = """
import json, os, sys, time
task = json.loads(os.environ["TF_CONFIG"])["task"]
result = os.path.join(os.environ["TRAINSHED_OUTPUT_DIR"], "result")
if task["type"] == "evaluator":
    while not os.path.exists(result):
        time.sleep(0.05)
    time.sleep(3)
    sys.exit(print("evaluated", open(result).read()))

import tensorflow as tf
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if task["type"] != "chief":
    tf.distribute.Server(resolver.cluster_spec(), task["type"], task["index"], protocol="grpc").join()
strategy = tf.distribute.ParameterServerStrategy(resolver)
with strategy.scope():
    total = tf.Variable(0)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
add = tf.function(lambda: total.assign_add(1).read_value())
for _ in range(10):
    coordinator.schedule(add)
coordinator.join()
with open(result, "w") as file:
    json.dump([int(total.numpy()), total.device], file)
"""


def test_tensorflows_servers_are_stopped_once_the_chief_and_the_evaluator_are_done(site, frameworks):
    roles = {"chief": {}, "worker": {}, "ps": {"resources": {"cpu": 0.5}}, "evaluator": {}}
    job = site.run(["python", "-c", PARAMETER_SERVERS], framework="tensorflow", roles=roles, environment=frameworks)
    assert (job.status, job.exit_code) == ("succeeded", 0), site.lines(job)
    (said,) = (line for line in site.lines(job) if line.startswith("evaluated "))
    total, device = json.loads(said.removeprefix("evaluated "))
    assert (total, device.split("/")[1]) == (10, "job:ps")
