"""Where a command takes further arguments. Shell text takes them at "$@", or else at its end if that is plain."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

#: Where a script wants its hyperparameters.
PLACEHOLDER = '"$@"'

_SHELL = re.compile(r"(\S*/)?(ba|da|z)?sh( +--?[a-z]+( +pipefail)?)* +-[a-z]*c[a-z]*")
_SHELL_LINE = re.compile(rf"""\s*{_SHELL.pattern}\s+(\\\n\s*)?(?P<quoted>'[^']*'|"(\\.|[^"\\])*")""", re.DOTALL)
_SEPARATORS = ";&|()\n"
_PREPARES = re.compile(
    r"cd|export|unset|set|source|\.|ulimit|umask|\w+=.*|pip3?|conda|apt|apt-get|git|wget|curl|sleep"
    r"|mkdir|cp|mv|ln|rm|touch|chmod|tar|unzip|echo|printf|cat|ls|pwd|date|hostname|printenv|df|nvidia-smi|npu-smi",
    re.DOTALL,
)
#: `2>&1` and `&>`, whose `&` separates nothing.
_REDIRECTION = re.compile(r"[<>]&|&>")
_QUOTED = re.compile(r"""'[^']*'|"(\\.|[^"\\])*"|\\[^ \t]|(?<!\S)#[^\n]*""", re.DOTALL)
_BROKEN_CONTINUATION = re.compile(r" \\ \S|\\[ \t]+\n")


@dataclass(frozen=True)
class CommandLine:
    words: tuple[str, ...]
    #: If there is one, `words` is a shell that is to run it.
    script: str | None = None

    @property
    def takes_options(self) -> bool:
        if self.script is None or PLACEHOLDER in self.script:
            return True
        inner = _inner_script(self.script)
        return takes_appended_options(self.script) and (inner is None or takes_appended_options(inner))

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, word) for word in (*self.words, self.script or ""))

    def argv(self, options: Sequence[str] = ()) -> tuple[str, ...]:
        if self.script is None:
            return (*self.words, *options)
        if not options:
            return (*self.words, self.script)
        if _inner_script(self.script) is not None:
            return (*self.words, _with_inner_options(self.script, options))
        if PLACEHOLDER in self.script:
            return (*self.words, self.script, self.words[0], *options)
        return (*self.words, f"{_trimmed(self.script)} {shlex.join(options)}")


def read_command_line(command: str | Sequence[str], args: str | Sequence[str] = ()) -> CommandLine:
    """Raises ValueError, with what is wrong with `args`."""
    given = [args] if isinstance(args, str) else list(args)
    head = command.split() if isinstance(command, str) else list(command)
    if given and _SHELL.fullmatch(" ".join(head)):
        script, *rest = given
        return _of_words([*head, _pasted(script), *rest])
    if not isinstance(command, str):
        return _of_words([*head, *(_split(args) if isinstance(args, str) else args)])
    line = CommandLine(("bash", "-c"), command)
    if not given:
        return line
    if PLACEHOLDER in command or not takes_appended_options(command):
        raise ValueError("the command has several steps, so it is not clear which takes them. Write them into it")
    tail = _pasted(args) if isinstance(args, str) else shlex.join(args)
    return CommandLine(line.words, f"{_trimmed(command)} {tail}")


def _of_words(words: Sequence[str]) -> CommandLine:
    """Words appended after `bash -c SCRIPT` would become $0, $1 and so on, and never reach the script's program."""
    if _SHELL.fullmatch(" ".join(words[:-1])):
        return CommandLine(tuple(words[:-1]), words[-1])
    return CommandLine(tuple(words))


def _inner_script(script: str) -> str | None:
    """Of the text `bash -c 'SCRIPT'`."""
    match = _SHELL_LINE.fullmatch(_trimmed(script))
    return match["quoted"][1:-1] if match else None


def _with_inner_options(script: str, options: Sequence[str]) -> str:
    # Quoted texts that touch are one word, so this adds "$@" to the inner script, whichever quotes that has.
    script = _trimmed(script)
    place = "" if PLACEHOLDER in script else shlex.quote(f" {PLACEHOLDER}")
    return f"{_trimmed(script[:-1])}{script[-1]}{place} bash {shlex.join(options)}"


def _pasted(script: str) -> str:
    script = script.replace("\r\n", "\n")
    if _BROKEN_CONTINUATION.search(_QUOTED.sub("_", script)):
        raise ValueError(
            "a backslash is followed by a space, so it continues no line. "
            "Remove spaces after it, and in YAML begin the script with `|`, which keeps its line breaks"
        )
    return script


def _split(text: str) -> list[str]:
    try:
        return shlex.split(_trimmed(_pasted(text)).replace("\\\n", ""))
    except ValueError as error:
        raise ValueError(f"they cannot be split into words: {str(error).lower()}") from None


def _trimmed(script: str) -> str:
    """Without the backslash that a pasted script often has after its last word."""
    return re.sub(r"\s\\\Z", "", script.rstrip()).rstrip()


def takes_appended_options(script: str) -> bool:
    """True if the last command is plainly the one that is meant: all before it only prepare, and nothing follows."""
    text = _REDIRECTION.sub(">", re.sub(r"(?m)^[^\S\n]*#.*$", "", _trimmed(script).replace("\\\n", " "))).strip()
    # What a substitution runs is no step of the script's own.
    text = re.sub(r"\$\((\([^()]*\)|[^()])*\)", "_", text)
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
    return bool(last) and not ends_in_comment and all(map(_only_prepares, earlier))


def _only_prepares(words: list[str]) -> bool:
    return not words or words[1:3] == ["-m", "pip"] or _PREPARES.fullmatch(words[0]) is not None
