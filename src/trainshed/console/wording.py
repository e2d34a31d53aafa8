"""The server's advice names commands. Where the console has a page or a button for one, this names that instead."""

import re
from collections.abc import Callable

from trainshed.spec.units import plural

_LISTED = (
    *("algorithm", "dataset", "environment", "flavor", "image", "judge", "node", "notifier", "policy", "pool"),
    *("project", "queue", "registry", "secret", "storage", "tenant", "topic", "user"),
)
_PAGES = {noun: plural(noun).capitalize() for noun in _LISTED} | {"model": "Model hub"}
_BUTTONS = {verb: verb.capitalize() for verb in ("purge", "release", "restore", "resubmit", "resume", "stop")}
_BUTTONS["retry-upload"] = "Retry upload"
_TABS = {"logs": "Logs", "preview-log": "Logs", "usage": "Resources"}

_NOUN, _BUTTON, _TAB = (f"(?P<key>{'|'.join(each)})" for each in (_PAGES, _BUTTONS, _TABS))
_RULES: tuple[tuple[str, Callable[[re.Match[str]], str]], ...] = (
    (rf"`trainshed {_NOUN} list` shows", lambda found: f"The page “{_PAGES[found['key']]}” shows"),
    (rf"(?<=[Ss]ee )`trainshed {_NOUN} list[^`]*`", lambda found: f"the page “{_PAGES[found['key']]}”"),
    (
        rf"with `trainshed {_NOUN} (add|create|set|update)\b[^`]*`",
        lambda found: f"on the page “{_PAGES[found['key']]}”",
    ),
    (r" `trainshed job list` shows the jobs\.", lambda _: ""),
    (r"(?<=See )`trainshed job (explain|info) \w+`", lambda _: "the job's page"),
    (rf"(with |(?<=see ))`trainshed job {_TAB} [^`]*`", lambda f: f"{'in ' * bool(f[1])}the tab “{_TABS[f['key']]}”"),
    (r"(?<=`); `--set` changes a setting", lambda _: ", where its settings can be changed"),
    (rf"(run )?`trainshed job {_BUTTON} [^`]*`", lambda f: f"{'choose ' * bool(f[1])}“{_BUTTONS[f['key']]}”"),
    (
        rf"(?<!Run)(?: with)?: trainshed job {_BUTTON} (--wait )?\w+$",
        lambda found: f" with “{_BUTTONS[found['key']]}”.",
    ),
    (r": trainshed topic subscribe \S+ NOTIFIER$", lambda _: " with “Subscribe”."),
)


def without_commands(message: str) -> str:
    for pattern, replacement in _RULES:
        message = re.sub(pattern, replacement, message)
    return message
