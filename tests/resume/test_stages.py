"""Each stage and method of the engine, interrupted and carried on. No server is involved."""

import json
import shutil
import signal

import pytest

from tests.engine.jobs import Job, chat, read_lines, source
from tests.resume.runs import KILL, TERM, Forks, steps_begun
from trainshed.jobfolder.checkpoints import find_checkpoints, newest_complete
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.tuning import FinetuneSpec

pytestmark = [pytest.mark.engine, pytest.mark.slow, pytest.mark.timeout(900)]

GOOD, BAD = ({"role": "assistant", "content": word} for word in ("good", "bad"))
PROMPTS = [[{"role": "user", "content": f"Item {number}?"}] for number in range(20)]
PAIRS = [{"messages": prompt, "chosen": GOOD, "rejected": BAD} for prompt in PROMPTS]
ROWS = {
    "sft": [chat(f"Item {number}?", str(number % 3)) for number in range(20)],
    "dpo": PAIRS,
    "rm": PAIRS,
    "kto": [{"messages": [*prompt, (GOOD, BAD)[n % 2]], "label": n % 2 == 0} for n, prompt in enumerate(PROMPTS)],
    "ppo": [{"messages": prompt} for prompt in PROMPTS],
}


@pytest.fixture(scope="module")
def forks(engine_python, tmp_path_factory):
    env = Job(engine_python, tmp_path_factory.mktemp("engine")).env | {"TRANSFORMERS_VERBOSITY": "error"}
    env |= {"HF_DATASETS_CACHE": env["TRAINSHED_CACHE_DIR"], "TQDM_DISABLE": "1"}
    with Forks(engine_python, env, "paced_finetune.py", "peft", "datasets", "fastapi", "uvicorn") as forks:
        yield forks


@pytest.fixture
def run(forks, engine_python, tiny_model, tmp_path):
    """Runs a fine-tune of 8 steps in two epochs to its end, and gives each attempt what the server would."""

    def run(name, plan, stage="sft", *, ranks=1, overrides=None, env=None, **changes):
        job = Job(engine_python, tmp_path / name)
        overrides = {"save_steps": 3, "lora_dropout": 0.1, "logging_steps": 2} | (overrides or {})
        parameters = {"epochs": 2, "val_size": 0.2 * (stage != "ppo"), "batch_size": 4 // ranks, "learning_rate": 1e-3}
        *_, config = job.finetune_command(
            tiny_model, ROWS[stage], stage=stage, parameters=parameters, overrides=overrides, **changes
        )
        settings = json.loads(config.read_text())
        config.write_text(json.dumps(settings | {"resources": settings["resources"] | {"processes": ranks}}))
        env = {"PLAN": json.dumps(plan), "TRAINSHED_OUTPUT_DIR": job.output, **(env or {})}
        env |= {"TRAINSHED_METRICS_FILE": job.metrics_file}
        job.exit_codes = []
        while job.exit_codes[-1:] != [0]:
            assert len(job.exit_codes) <= len(plan), (job.folder / "log").read_text()[-3000:]
            assert not (job.output / "adapter").exists()
            found = find_checkpoints(JobFolder(tmp_path, name), FinetuneSpec.model_construct(stage=stage))
            newest, _ = newest_complete(found)
            resuming = {"TRAINSHED_RESUME_FROM": newest.path} if newest else {}
            job.exit_codes.append(forks.run(job.folder, [config], env | resuming, ranks)[-1])
        job.log = (job.folder / "log").read_text()
        job.record = json.loads((job.output / "run.json").read_text())
        return job

    yield run
    shutil.rmtree(tmp_path)


def outcome(job):
    """All but the times, and the order of the keys in some files."""
    weights = {str(path.relative_to(job.output)): path.read_bytes() for path in job.output.rglob("*.safetensors")}
    train_loss = json.loads((job.output / "checkpoints/train_results.json").read_text())["train_loss"]
    losses = {step: round(loss, 4) for step, loss in job.series("loss").items()}
    differing = {name: hash(content) for name, content in weights.items()}
    return differing, job.series("eval_loss"), losses, round(train_loss, 4), job.record["result_step"]


@pytest.mark.parametrize(
    ("stage", "method", "ranks"),
    [("sft", "qlora", 1), ("sft", "full", 2), ("dpo", "lora", 1), ("kto", "lora", 1), ("rm", "lora", 1)],
)
def test_sigterm_changes_neither_the_result_nor_any_checkpoint(run, stage, method, ranks):
    options = {"method": method, "ranks": ranks}
    plain, resumed = run("plain", [], stage, **options), run("resumed", [("step", 5, TERM)], stage, **options)
    assert resumed.exit_codes == [-signal.SIGTERM, 0]
    assert outcome(resumed) == outcome(plain)
    assert (steps_begun(resumed.output), resumed.record["resumed_from_steps"]) == (list(range(1, 9)), [5])


def test_the_signal_may_come_while_it_loads_validates_or_finishes(run):
    plan = [("validation", 0, TERM), ("validation", 3, TERM), ("saved", 8, KILL), ("end", 0, TERM)]
    plain, resumed = run("plain", [], keep_checkpoints=1), run("resumed", plan, keep_checkpoints=1)
    assert resumed.exit_codes == [-signal.SIGTERM, -signal.SIGTERM, -signal.SIGKILL, -signal.SIGTERM, 0]
    assert outcome(resumed) == outcome(plain)
    assert steps_begun(resumed.output) == list(range(1, 9))
    validated = [point["step"] for point in read_lines(resumed.metrics_file) if "eval_loss" in point]
    assert validated == [0, 3, 6, 8]
    kept = {int(path.name.partition("-")[2]) for path in resumed.output.glob("checkpoints/checkpoint-*")}
    assert kept == {8, resumed.record["result_step"]}


def test_ppo_restarts_from_its_adapter_and_says_so(run, tiny_model):
    # The signal comes when training is over, and the job finishes all the same.
    judge = run("judge", [("end", 0, TERM)], "rm", overrides={"max_steps": 1})
    assert judge.exit_codes == [0]
    reward_model = source(tiny_model, judge.output / "adapter")
    overrides = {"max_steps": 3, "max_new_tokens": 2, "logging_steps": 1, "ppo_epochs": 1, "warmup_steps": 0}
    plan = [("stepped", 1, TERM), ("end", 0, KILL)]
    job = run("ppo", plan, "ppo", reward_model=reward_model, overrides=overrides)
    assert "PPO cannot resume exactly: it restarts from the adapter of step 1" in job.log
    assert job.record["resumed_from_steps"] == [1, 3]
    rates = job.series("learning_rate")
    assert list(rates) == [1, 2, 3]
    assert rates[1] > rates[2] > rates[3]
    # The last attempt took no step, so its result is what it loaded.
    result, saved = (
        job.output / part / "adapter_model.safetensors" for part in ("adapter", "checkpoints/checkpoint-3")
    )
    assert result.read_bytes() == saved.read_bytes()
