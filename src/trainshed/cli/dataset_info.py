"""A dataset, described for people."""

from typing import TYPE_CHECKING, Any

from trainshed.cli.output import local_time, plain, print_fields, print_table
from trainshed.spec.units import count, describe_size

if TYPE_CHECKING:
    from trainshed.spec.dataset import Dataset, LabelCount, Lengths

_MOST_FREQUENT, _LEAST_FREQUENT = 7, 3


def print_dataset(dataset: "Dataset") -> None:
    about = dataset.statistics
    by = f" by {dataset.owner}, in project {dataset.project}" if dataset.owner else ""
    print_fields(
        {
            "Dataset": f"{dataset.reference}, {describe_share(dataset)}",
            "Task": dataset.task,
            "Stages": ", ".join(dataset.stages),
            "Records": f"{dataset.records:,} ({describe_size(dataset.size_bytes)})",
            "Duplicates": about and f"{about.duplicates:,} ({about.duplicates / dataset.records:.1%})",
            "Prompts": about and _lengths(about.prompt_chars),
            "Replies": about and about.reply_chars and _lengths(about.reply_chars),
            "Source": describe_source(dataset),
            "SHA-256": dataset.sha256,
            "Added": f"{local_time(dataset.created_at)}{by}",
        }
    )
    print_remarks(dataset)
    if about and about.labels:
        print(f"\n{count(len(about.labels), 'label')}:")
        _print_labels(about.labels, dataset.records)
    for number, sample in enumerate(about.samples if about else (), 1):
        print(f"\nSample {number}:")
        _print_sample(sample)


def print_remarks(dataset: "Dataset") -> None:
    if dataset.problems:
        print(f"Skipped {count(dataset.skipped, 'row')}:", *map(plain, dataset.problems), sep="\n  ")
        print(f"The whole list: trainshed dataset export --skipped {dataset.reference}")
    for note in dataset.notes:
        print(f"Note: {plain(note)}")


def describe_source(dataset: "Dataset") -> str:
    sheet = f", sheet {dataset.sheet!r}" if dataset.sheet else ""
    return f"{dataset.filename or 'a file'} ({dataset.file_format}{sheet}, form {dataset.form})"


def describe_share(dataset: "Dataset") -> str:
    return {
        "tenant": f"for tenant {dataset.tenant} alone",
        "all": f"shared with all tenants as {dataset.tenant}:{dataset.name}",
        "platform": "provided by the platform",
    }.get(dataset.share, dataset.share)


def _lengths(chars: "Lengths") -> str:
    return f"{chars.min:,} to {chars.max:,} characters; median {chars.median:,}, 95% within {chars.p95:,}"


def _print_labels(labels: "list[LabelCount]", records: int) -> None:
    rows = [("", each.label, f"{each.records:,}", f"{each.records / records:.1%}") for each in labels]
    if (between := len(rows) - _MOST_FREQUENT - _LEAST_FREQUENT) > 1:
        rows[_MOST_FREQUENT:-_LEAST_FREQUENT] = [("", f"({between:,} more; --json lists all)", "", "")]
    print_table(rows)


def _print_sample(sample: dict[str, Any]) -> None:
    from trainshed.spec.dataset import record_parts

    print_table(("", f"{part}:", text.replace("\n", "\\n")) for part, text in record_parts(sample))
