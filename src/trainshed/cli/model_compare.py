"""`trainshed model compare`."""

import sys
from typing import Annotated, Any

import typer

from trainshed.cli.hidden_input import at_terminal
from trainshed.cli.options import AsJson, MountOptions, Project, Settings, connect, given, read_changes, read_mounts
from trainshed.cli.output import print_json
from trainshed.spec.errors import InvalidInput

app = typer.Typer()


@app.command()
def compare(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A fine-tune's id or name, or any model.", show_default=False)
    ] = None,
    baseline: Annotated[
        str | None, typer.Argument(metavar="[BASELINE]", help="Without it, what MODEL was tuned from.")
    ] = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="A fine-tune, in place of MODEL.")] = None,
    checkpoint: Annotated[int | None, typer.Option(metavar="STEP", help="A checkpoint of the fine-tune.")] = None,
    prompt: Annotated[
        str | None, typer.Option("--prompt", "-p", help="Without it, a conversation; or else all of standard input.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    max_tokens: Annotated[int, typer.Option(help="The limit of each answer.")] = 256,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0,
    top_p: float | None = None,
    seed: int | None = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Ask nothing; print the address for an OpenAI client.")
    ] = False,
    gpu: Annotated[int | None, typer.Option(help="0 or 1. The default is one where there is one.")] = None,
    cpu: Annotated[float | None, typer.Option(help="CPUs.")] = None,
    queue: str | None = None,
    idle_timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="The default is 5m.")] = None,
    project: Project = None,
    mount: MountOptions = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Ask a model before and after tuning, side by side. The job that serves them is reused, and ends when idle."""
    from trainshed.cli.comparing import Comparison, subject
    from trainshed.spec.changes import apply_changes
    from trainshed.spec.chat import ChatRequest
    from trainshed.spec.parse import parse_input

    if job is not None and baseline is None:
        model, baseline = None, model
    if (model is None) == (job is None):
        raise InvalidInput("Name a fine-tune or a model, as in: trainshed model compare JOB", field="model")
    if prompt is None and not serve and (as_json or not at_terminal()):
        prompt = "" if at_terminal() or sys.stdin is None else sys.stdin.buffer.read().decode(errors="replace").strip()
    if prompt is not None and (serve or not prompt.strip()):
        problem = "--serve asks nothing, so leave it out" if serve else "there is none. Give --prompt TEXT, or --serve"
        raise InvalidInput(f"prompt: {problem}.", field="prompt")
    options = given({"max_tokens": max_tokens, "temperature": temperature, "top_p": top_p, "seed": seed})
    # Before a job is queued for it.
    parse_input(ChatRequest, {"model": "", "messages": [{"role": "user", "content": prompt or ""}], **options})

    client = connect()
    spec: dict[str, Any] = {"kind": "inference", "baseline": baseline, "checkpoint": checkpoint, "project": project}
    spec |= {"queue": queue, "idle_timeout": idle_timeout, "mounts": read_mounts(mount)}
    spec |= {"resources": given({"gpu": gpu, "cpu": cpu}) or None}
    spec = apply_changes(subject(client, model, job, project) | given(spec), read_changes(settings))
    with Comparison(client, spec, system, options) as comparison:
        if serve:
            comparison.print_address(as_json=as_json)
        elif prompt is None:
            comparison.converse()
        elif as_json:
            print_json(comparison.ask(prompt, quietly=True))
        else:
            comparison.ask(prompt)
