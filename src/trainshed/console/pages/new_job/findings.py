"""What the check found about a job that would be accepted."""

from collections import Counter

from trainshed.console.kit.basics import element, notice, text
from trainshed.console.kit.values import Facts, size
from trainshed.spec.replies import FinetuneCheck, JobCheck, Replica
from trainshed.spec.units import count


def show_findings(check: JobCheck) -> None:
    spec, tuned = check.spec, check.finetune
    for warning in (*check.warnings, *(tuned.warnings if tuned else ())):
        notice(warning, "warn")
    sizes = Counter(map(_describe, check.replicas))
    given = "\n".join(f"{count(replicas, 'replica')} with {each}" for each, replicas in sizes.items())
    pinned = {key.capitalize(): spec.get(key) for key in ("queue", "image", "model", "baseline", "dataset")}
    Facts({"Gets": given} | pinned | (_facts(tuned) if tuned else {}))
    if tuned and tuned.example:
        text("One row as the model sees it. What is marked is trained on.", "muted small")
        with element("div", "example mono lines", tabindex="0"):
            for part in tuned.example:
                element("mark" if part.trained else "span", "", part.text)
    for note in filter(None, (*check.notes, tuned.left_to_job if tuned else None)):
        text(note, "muted small lines")


def _describe(replica: Replica) -> str:
    gpus = count(len(replica.gpus), "GPU") if replica.gpus else "no GPU"
    return ", ".join(filter(None, (gpus, count(replica.cpu, "CPU"), size(replica.memory_bytes))))


def _facts(tuned: FinetuneCheck) -> dict[str, str | None]:
    limit = f" of {size(tuned.memory_limit_bytes)}" if tuned.memory_limit_bytes else ""
    cut = None if tuned.cut_share is None else f"{tuned.cut_share:.1%} of the rows"
    return {
        "Size": f"{tuned.parameters / 1e6:,.0f}M parameters" if tuned.parameters else None,
        "Rows": f"{tuned.train_rows:,} training, {tuned.validation_rows:,} validation, {tuned.test_rows:,} test",
        "Steps": f"{tuned.steps:,}, with {count(tuned.rows_per_step, 'row')} each",
        "Memory": f"About {size(tuned.memory_bytes)}{limit}" if tuned.memory_bytes else None,
        "Cut off": cut and f"{cut}; the longest has {count(tuned.longest_row or 0, 'token')}",
        "Template": tuned.template,
    }
