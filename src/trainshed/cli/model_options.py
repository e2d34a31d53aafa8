"""What `model` and `checkpoint save` share."""

from typing import TYPE_CHECKING, Annotated

import typer

from trainshed.cli.output import print_json, say
from trainshed.spec.units import describe_size

if TYPE_CHECKING:
    from trainshed.spec.model import Model

TypeOption = Annotated[str | None, typer.Option("--type", help="pretrained, fine-tuned, adapter or reward.")]
ShareOption = Annotated[
    str | None, typer.Option("--share", help="Who may use it: private, tenant, all, or platform (for administrators).")
]
TaskOption = Annotated[
    str | None, typer.Option("--task", "--ml-app", help="The ML app: chat, text_generation, classification or any.")
]
FieldOption = Annotated[str | None, typer.Option("--field", help="The field of application, such as banking.")]
Description = Annotated[str | None, typer.Option("--description", help="A line about the model.")]
BaseOption = Annotated[
    str | None, typer.Option("--base", metavar="MODEL", help="For an adapter: the model that it was trained on.")
]

_AUDIENCES = {"private": "private", "tenant": "shared with its tenant", "all": "shared with all tenants"}


def audience(model: "Model") -> str:
    return _AUDIENCES.get(model.share, "provided by the platform")


def report_added(model: "Model", as_json: bool) -> None:
    if as_json:
        print_json(model)
    else:
        content = model.repository or describe_size(model.size_bytes)
        print(f"{model.reference}: {model.type}, {content}, {audience(model)}.")
        say(f"See its card with: trainshed model info {model.reference}")
