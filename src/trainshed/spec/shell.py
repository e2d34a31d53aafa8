"""Whether options can be appended to a command that is given as text."""

import re
import shlex

#: Where a script wants its hyperparameters.
PLACEHOLDER = '"$@"'

_SEPARATORS = ";&|()\n"
_PREPARES = re.compile(r"cd|export|unset|set|source|\.|mkdir|echo|pip3?|conda|ulimit|\w+=.*", re.DOTALL)
#: `2>&1` and `&>`, whose `&` separates nothing.
_REDIRECTION = re.compile(r"[<>]&|&>")


def takes_appended_options(script: str) -> bool:
    """True if the last command is plainly the one that is meant: all before it only prepare, and nothing follows."""
    text = _REDIRECTION.sub(">", re.sub(r"(?m)^\s*#.*$", "", script.replace("\\\n", " "))).strip()
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        words = list(lexer)
    except ValueError:
        return False
    commands: list[list[str]] = [[]]
    for word in words:
        if not word or word.strip(_SEPARATORS):
            commands[-1].append(word)
        elif word.strip("\n") in ("", ";", "&&"):
            commands.append([])
        else:
            return False
    *earlier, last = commands
    ends_in_comment = script.rstrip().rpartition("\n")[2].lstrip().startswith("#") or any(w[:1] == "#" for w in last)
    return bool(last) and not ends_in_comment and all(_PREPARES.fullmatch(each[0]) for each in earlier if each)
