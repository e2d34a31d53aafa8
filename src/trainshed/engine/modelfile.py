"""An Ollama Modelfile that prompts a model as its chat template does. No torch.

LLaMA-Factory's own leaves out the empty thought of a reasoning model, misplaces a system message that belongs in the
first turn, and quotes nothing. So the template is run on markers, and what it puts between them is copied.
"""

import re
from collections.abc import Callable, Iterable

from .errors import JobError

#: Gives the prompt for a conversation, or None if the template refuses it.
Render = Callable[[list[dict[str, str]]], str | None]

#: A brace could open an action of Go's, and a quotation mark could end the Modelfile's own string.
_ESCAPES = str.maketrans({"{": '{{ "{" }}', '"': '{{ "\\x22" }}', "\r": '{{ "\\r" }}'})


def modelfile(render: Render, stop_tokens: Iterable[str], added_start: str = "") -> str:
    """`added_start` is the token that the tokenizer puts before any text, as Ollama's then does too."""
    dialogue = _around(render, added_start, "user", "assistant", "user")
    if dialogue is None:
        raise JobError("The chat template cannot hold a conversation. Name another with `template`.", "template")
    opening, before_answer, after_answer, ending = dialogue
    before_system, after_system, _ = _around(render, added_start, "system", "user") or (opening, "\n\n", "")
    template = (
        f"{{{{ if .System }}}}{before_system}{{{{ .System }}}}{after_system}{{{{ else }}}}{opening}{{{{ end }}}}"
        '{{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }}{{ else if eq .Role "assistant" }}'
        f"{before_answer}{{{{ .Content }}}}{after_answer}{{{{ end }}}}{{{{ end }}}}{ending}"
    )
    stops = "".join(f'PARAMETER stop "{token}"\n' for token in stop_tokens)
    return f'FROM .\n\nTEMPLATE """{template}"""\n\n{stops}'


def _around(render: Render, added_start: str, *roles: str) -> list[str] | None:
    """What comes before, between and after messages of these roles. None unless they all come, in order."""
    markers = [f"TrainshedMarker{number}" for number in range(len(roles))]
    prompt = render([{"role": role, "content": marker} for role, marker in zip(roles, markers, strict=True)]) or ""
    found = re.fullmatch("(.*)".join(["", *markers, ""]), prompt.removeprefix(added_start), re.DOTALL)
    return [part.translate(_ESCAPES) for part in found.groups()] if found else None
