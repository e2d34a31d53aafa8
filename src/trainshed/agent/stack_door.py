"""Answers the server's requests for stacks. Both are files in the replica's folder, so they cross machines too."""

import contextlib
import json
import os
from typing import Any

from trainshed.agent.recorder import Recorder
from trainshed.agent.records import FORMAT_VERSION, ReplicaFiles
from trainshed.agent.tree import Tree


class StackDoor:
    def __init__(self, files: ReplicaFiles, tree: Tree, recorder: Recorder) -> None:
        self._files, self._tree, self._recorder = files, tree, recorder
        self._is_asking = False

    def work(self) -> bool:
        """Returns whether it is to be called again soon."""
        if not self._is_asking:
            try:
                self._files.stacks_request.unlink()
            except OSError:
                return False
            self._is_asking = True
        if (answers := self._tree.stacks()) is None:
            return True
        self._is_asking = False
        # The server asks before it suspects a hang, and looks for progress once more when it has the reply.
        self._recorder.catch_up()
        # The id tells this reply from the one before.
        reply = {"version": FORMAT_VERSION, "id": os.urandom(8).hex(), "processes": list(map(self._mask, answers))}
        draft = self._files.stacks.with_suffix(".draft")
        with contextlib.suppress(OSError):
            draft.write_text(json.dumps(reply))
            os.replace(draft, self._files.stacks)
        return False

    def _mask(self, answer: dict[str, Any]) -> dict[str, Any]:
        return answer | {key: self._recorder.masked(str(answer.get(key, ""))) for key in ("main", "others")}
