"""`trainshed judge`."""

import json
from typing import Annotated, Any

import typer

from trainshed.cli.catalog import Name, Noun, Tenants, Unset
from trainshed.cli.hidden_input import read_hidden, warn_if_in_the_clear
from trainshed.cli.options import AsJson, connect
from trainshed.cli.output import print_fields, print_json
from trainshed.spec.errors import InvalidInput

noun = Noun(
    "judge",
    "OpenAI-compatible endpoints that grade the answers of an evaluation.",
    {
        "MODEL": lambda judge: judge.model,
        "KEY": lambda judge: "stored" if judge.has_key else None,
        "CONCURRENCY": lambda judge: judge.concurrency,
        "URL": lambda judge: judge.url,
    },
)
app = noun.app


@noun.create_and_update
def save(
    ctx: typer.Context,
    name: Name,
    url: Annotated[str | None, typer.Option(help="The API's base, such as https://HOST/v1.")] = None,
    model: Annotated[str | None, typer.Option(help="The model's name there.")] = None,
    key: Annotated[
        bool | None, typer.Option("--key/--no-key", help="The API key is asked for, or read from standard input.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(help="Calls at once, over all jobs. The default is 4.")] = None,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="For one call. The default is 2m.")] = None,
    parameters: Annotated[
        str | None, typer.Option(metavar="JSON", help="Added to every request, as in '{\"temperature\": null}'.")
    ] = None,
    tenants: Tenants = None,
    unset: Unset = None,
    as_json: AsJson = False,
) -> None:
    settings: dict[str, Any] = {"tenants": tenants, "url": url, "model": model, "concurrency": concurrency}
    try:
        settings |= {"timeout": timeout, "parameters": parameters and json.loads(parameters)}
    except ValueError as error:
        raise InvalidInput(f"--parameters is not JSON: {error}.", field="parameters") from None
    if key:
        warn_if_in_the_clear(connect().url, "key")
    if key is not None:
        settings["api_key"] = read_hidden("key") if key else ""
    noun.save(ctx, name, settings, unset, as_json)


@app.command()
def test(name: Name, as_json: AsJson = False) -> None:
    """Have a judge grade one plainly right answer. Exits with 1 unless it gives a grade."""
    trial = connect().judges.test(name)
    if as_json:
        print_json(trial)
    else:
        grade = "none in the reply, so this model may not suit" if trial.grade is None else f"{trial.grade:g} of 5"
        print_fields({"Reply": trial.reply, "Grade": grade, "Time": f"{trial.seconds:g} s"})
    if trial.grade is None:
        raise typer.Exit(1)
