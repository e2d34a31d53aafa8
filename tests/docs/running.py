"""Runs a page's examples from top to bottom, in one folder, as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import exchanges
from tests.docs.parsing import is_job_file, job_of
from trainshed import Draft

_HOST = re.compile(r"(?:\b(?!s3:|obs:|storage:)\w+://(?:[^\s/@?]+@)?|--address )([^\s/:'\"?]+)")


def outside_hosts(text):
    return set(_HOST.findall(text)) - {"127.0.0.1"}


def is_printed(expected, output):
    """Lines may be broken elsewhere than in the output."""
    pattern = ".*".join(map(re.escape, "".join(expected.split()).rsplit("..."))).replace("JOB", r"\w+")
    return re.fullmatch(pattern, "".join(output.split())) is not None


class Reader:
    """Someone at a shell, with a home folder of their own."""

    def __init__(self, page, site, folder):
        self.page, self.site, self.client, self.folder = page, site, site.client, folder / "project"
        self.folder.mkdir(parents=True)
        #: What the reader types in place of a text of the page: a placeholder, a path, or an outside host.
        self.swaps = {}
        self._misquoted = []
        self.env = {
            name: value for name, value in site.env.items() if not name.startswith(("XDG_", "WANDB_", "HF_HUB_"))
        }
        self.env |= {"HOME": str(folder), "TRAINSHED_PORT": "0", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def follow(self):
        examples = "".join(block.text for block in self.page.blocks)
        assert not [text for text in self.swaps if text not in examples], "the scene is for other examples"
        for place, block in enumerate(self.page.blocks):
            if "skip" not in block.marks:
                self._run(block, later="".join(each.text for each in self.page.blocks[place + 1 :]))
        assert not self._misquoted, f"These print something else:\n{''.join(self._misquoted)}"

    def _run(self, block, later):
        if name := block.marks.get("file"):
            self.write(name, block.text if block.language == "json" else self._typed(block.text))
            if re.search(rf"(python|run -f) {re.escape(name)}", later):
                return
        if block.language == "sh":
            self._shell(block, self._typed(block.text))
        elif block.language == "python":
            self.write("example.py", self._typed(block.text))
            self._shell(block, f"{'trainshed run --name example -- ' * ('in' in block.marks)}python example.py")
        elif block.language == "console":
            for command, expected in exchanges(block):
                if not is_printed(expected, output := self._shell(block, self._typed(command), may_fail=True)):
                    self._misquoted.append(f"{block.place}\n$ {command}\n{output}")
        elif is_job_file(block):
            self.client.jobs.check(Draft(json.loads(self._typed(json.dumps(job_of(block)))), folder=self.folder))

    def _typed(self, text):
        if self.swaps:
            texts = "|".join(map(re.escape, sorted(self.swaps, key=len, reverse=True)))
            text = re.sub(rf"(?<!\w)({texts})(?!\w)", lambda match: str(self.swaps[match[0]]), text)
        assert not (hosts := outside_hosts(text)), f"{self.page.name} names {hosts}. Swap it in scenes.py, or skip it"
        return text

    def _shell(self, block, script, *, may_fail=False):
        ended = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", f'shed() {{ trainshed "$@"; }}\n{script}'],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert may_fail or ended.returncode == 0, f"{block.place} failed:\n{script}\n{ended.stdout[-3000:]}"
        assert "TRAINSHED_DEBUG=1" not in ended.stdout, f"{block.place}:\n{ended.stdout[-3000:]}"
        return ended.stdout
