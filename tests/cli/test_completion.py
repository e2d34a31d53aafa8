"""Tab, pressed in real shells on a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from tests.harness import eventually
from trainshed.cli.completion.suggest import CHOICES, _values, choices_at, suggest
from trainshed.cli.tree import command_tree

SHOW = """python -c 'import json, sys; print("got", json.dumps(sys.argv[1:]))'"""
#: Each shell's arguments, and the files that it then reads. The set-up is that of docs/completion.md.
SHELLS = {
    "bash": (
        ["--rcfile", "bashrc"],
        {"bashrc": f'eval "$(trainshed completion bash)"\nshow() {{ {SHOW} "$@"; }}'},
    ),
    "zsh": (
        ["--no-globalrcs"],
        {
            ".zshrc": "bindkey -e; autoload compinit; compinit -D -u\n"
            f'eval "$(trainshed completion zsh)"\nshow() {{ {SHOW} "$@"; }}'
        },
    ),
    "fish": (
        ["--private"],
        {
            "fish/config.fish": "trainshed completion fish > $__fish_config_dir/completions/trainshed.fish\n"
            f"set fish_autosuggestion_enabled 0\nfunction show; {SHOW} $argv; end"
        },
    ),
}


class Shell:
    def __init__(self, program, site):
        arguments, files = SHELLS[Path(program).name]
        (site.cwd / "fish/completions").mkdir(parents=True)
        (site.cwd / "fish/generated_completions").mkdir()  # or fish would make them, from every manual page
        for name, text in files.items():
            (site.cwd / name).write_text(text)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = site.env | {"PATH": path, "TERM": "dumb", "LC_ALL": "C.UTF-8", "INPUTRC": os.devnull, "HISTFILE": ""}
        env |= dict.fromkeys(("ZDOTDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(site.cwd))
        self.terminal, end = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), end)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", program, *arguments, "-i"], cwd=site.cwd, env=env, **streams
        )
        os.close(end)
        self.press("")

    def press(self, keys):
        """The arguments that `trainshed` would get after these keys. All that was shown meanwhile is in `screen`."""
        self.screen = b""
        os.write(self.terminal, f"trainshed {keys}\x01show \n".encode())

        def answer():
            while select.select([self.terminal], [], [], 0)[0]:
                self.screen += os.read(self.terminal, 65536)
            line, end, _ = self.screen.partition(b"got [")[2].partition(b"\r\n")
            return end and json.loads(b"[" + line)

        return eventually(answer)[1:]

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture
def open_shell(program):
    opened = []
    yield lambda name, site: opened.append(Shell(program(name), site)) or opened[-1]
    for each in opened:
        each.close()


def offered(line):
    *words, current = line.split(" ")
    return suggest(words, current)


def test_commands_flags_and_choices_are_offered():
    assert {"run", "job", "completion"} <= offered("").keys()
    assert {"list", "logs", "shell"} <= offered("job ").keys()
    assert "disable" not in offered("job ")
    assert {"--reclaim", "--no-reclaim", "--help"} <= offered("queue create --").keys()
    assert "--line" not in offered("completion bash --")
    assert [*offered("completion ")] == ["bash", "zsh", "fish"]
    assert [*offered("job create --type ")] == ["finetune", "train"]
    assert [*offered("job priority JOB ")] == [*offered("run --gpu 1 --priority ")] == ["low", "medium", "high"]
    assert "--status=queued" in offered("job list --status=")
    assert offered("nonsense ") == offered("run --gpu ") == offered("job create --job ") == {}


@pytest.mark.parametrize("line", ["run -f ", "run --file=", "run -- python ", "run python --", "dataset add NAME "])
def test_files_are_left_to_the_shell(line):
    assert offered(line) is None


def test_every_parameter_has_an_answer(own_site, monkeypatch):
    monkeypatch.setenv("TRAINSHED_HOME", str(own_site.home.path))
    found = []

    def walk(path, command):
        for name, inner in getattr(command, "commands", {}).items():
            walk([*path, name], inner)
        if path and command.callback:
            for each in command.params:
                found.append(_values(command, path, each, "", 0))

    walk([], get_command(command_tree()))
    assert all(dict.fromkeys(choices_at(place), "") in found for place in CHOICES.values())
    assert all(map(choices_at, CHOICES.values()))
    assert not own_site.home.is_claimed()


@pytest.mark.slow
@pytest.mark.parametrize("program_name", SHELLS)
def test_a_shell_completes_what_the_server_has_and_names_stay_text(program_name, site, open_shell):
    name = f"{program_name} é $(touch run) 'x' a=b:c"
    job = site.run("true", name=name)
    (site.cwd / "rows.jsonl").write_text('{"prompt": "a", "completion": "b"}\n')
    site.client.datasets.add("tabbed-rows", site.cwd / "rows.jsonl")
    model = site.client.models.list().items[0].name
    shell = open_shell(program_name, site)

    assert shell.press("jo\tlist-l\t--js\t") == ["job", "list-logs", "--json"]
    assert shell.press("run --priority=h\t--queue defaul\t-f row\t") == [
        *("run", "--priority=high", "--queue", "default", "-f", "rows.jsonl")
    ]
    assert shell.press(f"job logs {job.id[:-1]}\t") == ["job", "logs", job.id]
    assert shell.press(f"job info --job={program_name}\\ é\t") == ["job", "info", f"--job={name}"]
    assert shell.press('dataset info "tabbed\t') == ["dataset", "info", "tabbed-rows"]
    assert shell.press(f"model info {model[:-1]}\t") == ["model", "info", model]
    assert not (site.cwd / "run").exists()


@pytest.mark.slow
def test_bash_starts_no_server_and_waits_for_none(own_site, open_shell):
    bash = open_shell("bash", own_site)
    assert bash.press("queue delete def\t") == ["queue", "delete", "def"]
    assert not own_site.home.is_claimed()

    own_site.start()
    os.kill(own_site.address.pid, signal.SIGSTOP)
    try:
        assert bash.press("queue delete def\t") == ["queue", "delete", "def"]
    finally:
        os.kill(own_site.address.pid, signal.SIGCONT)
    assert b"rror" not in bash.screen

    asking = ("completion", "bash", "--line=trainshed queue delete ")
    for env in ({"TRAINSHED_TOKEN": "wrong"}, {"TRAINSHED_URL": "nonsense"}):
        answer = own_site.cli(*asking, env=env)
        assert (answer.stdout, answer.stderr) == ("words\n", "")
