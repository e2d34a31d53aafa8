"""The real Hugging Face Trainer, with no change to its script."""

import json
import sysconfig
from pathlib import Path

import pytest

from trainshed.spec.metrics import find_series

WAYS = {"printed": {}, "trainer_state": {"disable_tqdm": True}, "tensorboard": {"report_to": "tensorboard"}}


@pytest.mark.engine
def test_its_metrics_have_their_true_steps_however_it_reports(site, engine_python):
    command = [str(engine_python), str(Path(__file__).with_name("trainer_script.py"))]
    env = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    jobs = {
        source: site.submit([*command, json.dumps(settings), sysconfig.get_path("purelib")], env=env)
        for source, settings in WAYS.items()
    }
    for source, job in jobs.items():
        job = site.finish(job)
        assert job.status == "succeeded", site.lines(job)
        assert (job.progress.step, job.progress.total_steps) == (21, 21)
        history = json.loads(Path(job.output_dir, "history.json").read_text())
        metrics = site.client.jobs.metrics(job.id)
        for name, steps in (("loss", list(range(3, 22, 3))), ("eval_loss", [7, 14, 21])):
            series = find_series(metrics.series, name)
            assert (series.source, series.steps) == (source, steps)
            assert series.values == pytest.approx([entry[name] for entry in history if name in entry], rel=1e-3)
        assert sum("grad_norm" in series.name for series in metrics.series) == 1
        assert metrics.warnings == []
