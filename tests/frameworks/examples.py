import re

from tests.harness import ROOT
from trainshed.client.draft import Draft


def check_example_trains(user, example, changes):
    """Two ranks end with the same weights, which are not those they began with, and the loss has halved."""
    changes = changes | {"requirements": None, "hyperparameters.steps": 100}
    draft = Draft.from_file(ROOT / "examples" / example / "job.yaml").with_changes(changes)
    job = user.finish(user.client.jobs.create(draft))
    output = "\n".join(user.lines(job))
    assert job.status == "succeeded", output

    first, last = (
        dict(re.findall(rf"rank (\d) of 2 {verb} with weights (\w+)", output)) for verb in ("starts", "ends")
    )
    assert last["0"] == last["1"] != first["0"]
    losses = [float(loss) for loss in re.findall(r"step \d+ loss=([\d.]+)", output)]
    assert losses[-1] < losses[0] / 2
