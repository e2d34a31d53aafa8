"""The engine's own tests of every stage and method, on slices of a real card."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.engine import test_stages as stages
from tests.engine.jobs import write_lines

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(1800)]


class GpuWorkshop(stages.Workshop):
    def run(self, **spec):
        job = super().run(**spec, resources={}, flavor="slice")
        assert json.loads(Path(job.output_dir, "run.json").read_text())["check"]["device"] != "cpu"
        assert any("NVIDIA" in line for line in self.site.lines(job))
        return job

    def assert_runs_under_plain_llamafactory(self, job):
        """Left out: a process outside the platform would keep the card from the other jobs."""


def full_tuning(shop):
    sft = shop.tune("sft", "full", 30, 3e-3)
    stages.assert_sft_learned(shop, sft)
    kto = shop.tune("kto", "full", 12, 1e-3, continue_from=sft.id, evaluate={"dataset": "unseen"})
    stages.assert_preference_learned(shop, kto, Path(sft.output_dir, "model"), 0.5)
    assert shop.report(kto).metrics["accuracy"].value >= 90


def test_every_stage_by_every_method(site, engine_python, tiny_model):
    for name, records in stages.DATASETS.items():
        site.client.datasets.add(name, write_lines(site.cwd / f"{name}.jsonl", records))
    shop = GpuWorkshop(site, engine_python, tiny_model)
    with ThreadPoolExecutor() as pool:
        chains = (stages.test_lora_in_all_five_stages, stages.test_qlora_in_all_five_stages, full_tuning)
        failures = [future.exception() for future in [pool.submit(chain, shop) for chain in chains]]
    if any(failures):
        raise ExceptionGroup("some methods failed", list(filter(None, failures)))
