"""Real Keras on real TensorFlow, whose event files hold scalars as tensors."""

import json
import sysconfig

import pytest

from tests.frameworks.environment import frameworks_root
from tests.watching.replica import points

SCRIPT = """
import json, os, sys
sys.path.append(sys.argv[1])  # for TensorBoard
import keras, numpy
x = numpy.random.rand(80, 4)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
board = keras.callbacks.TensorBoard(os.environ["out"] + "/logs", histogram_freq=1)
fitted = model.fit(x, x.sum(1), batch_size=8, epochs=3, validation_data=(x, x.sum(1)), callbacks=[board])
print(json.dumps(fitted.history))
"""


@pytest.mark.engine
def test_its_runs_are_read_from_a_named_output_and_its_bars_give_the_progress(site, tmp_path):
    (tmp_path / "disk").mkdir()
    site.client.storages.create("keras-disk", path=str(tmp_path / "disk"), tenants=["default"])
    job = site.run(
        [str(frameworks_root() / "bin/python"), "-c", SCRIPT, sysconfig.get_path("purelib")],
        outputs={"out": {"path": "storage://keras-disk/run", "pass_as": "variable"}},
        env={"NO_GCE_CHECK": "true"},
    )
    assert job.status == "succeeded", site.lines(job)
    history, found = json.loads(site.lines(job)[-1]), points(site.client.jobs.metrics(job.id))
    assert found["train/epoch_loss"] == pytest.approx(dict(enumerate(history["loss"])))
    assert found["validation/epoch_loss"] == pytest.approx(dict(enumerate(history["val_loss"])))
    assert [name for name in found if not name.startswith(("train/epoch_", "validation/e"))] == []
    assert (job.progress.step, job.progress.total_steps) == (30, 30)
    site.client.storages.delete("keras-disk")
