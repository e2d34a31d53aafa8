"""Runs a command under bubblewrap."""

import errno
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from trainshed.agent.mountpoints import borrowed
from trainshed.agent.records import Sandbox, memory_file
from trainshed.agent.view import Entry, Kind, SandboxError, confined_view, open_view, pin

# Not --die-with-parent: bwrap exits with the command, and that would kill a script whose shell died before it.
_CONFINEMENT = ("--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try", "--cap-drop", "ALL")
_COMPLAINT = re.compile(r"^bwrap: (.*)", re.MULTILINE)


class Bubblewrap:
    """One run. Start `argv` with `descriptors` passed on, and with none of the job's variables."""

    def __init__(self, sandbox: Sandbox, argv: Sequence[str], env: Mapping[str, str], cwd: str) -> None:
        self._program, self._cwd = argv[0], cwd
        self._open = ExitStack()
        self.descriptors: list[int] = []
        try:
            self._status = self._keep(memory_file(b""))
            options = [*self._file_system(sandbox), "--json-status-fd", str(self._status), "--chdir", cwd]
            options += ["--new-session", "--clearenv"]
            for name, value in env.items():
                if not name or "=" in name or "\0" in name + value:
                    raise SandboxError(f"The variable {name!r} has a bad name, or a NUL in its value. Correct it.")
                options += ["--setenv", name, value]
            if "\0" in "".join(options):  # it would end the option and begin another
                raise SandboxError("A path holds a NUL character. Remove it.")
            # Through a descriptor, since anyone can read a command line.
            packed = self._keep(memory_file(os.fsencode("\0".join([*options, ""]))))
        except BaseException:
            self.close()
            raise
        self.argv = [sandbox.program, "--args", str(packed), "--", *argv]

    def close(self) -> None:
        self._open.close()

    def start_error(self, exit_code: int, output: bytes) -> OSError | SandboxError | None:
        """Why the command never ran, if so. `output` is the beginning of what was printed."""
        # bwrap exits with 1 for its own failures, and reports an exit code only for a command that it started.
        if exit_code != 1 or b'"exit-code"' in os.pread(self._status, 2**16, 0):
            return None
        text = output.decode(errors="replace")
        complaint = (_COMPLAINT.findall(text) or [text.strip()])[-1]
        number = next((number for number in errno.errorcode if complaint.endswith(f": {os.strerror(number)}")), None)
        if number is not None and complaint.startswith(("execvp ", "Can't chdir ")):
            return OSError(number, os.strerror(number), self._program if complaint.startswith("execvp") else self._cwd)
        return SandboxError(f"bubblewrap failed: {complaint.rstrip('.')}.")

    def _file_system(self, sandbox: Sandbox) -> list[str]:
        entries, on_machine = (confined_view(sandbox), []) if sandbox.confined else open_view(sandbox)
        for entry in on_machine:
            self._open.enter_context(borrowed(entry.target, is_folder=entry.source.is_dir()))
        options = [option for entry in entries for option in self._mount(entry)]
        if sandbox.has_own_shared_memory:
            size = ["--size", str(sandbox.shared_memory_bytes)] if sandbox.shared_memory_bytes else []
            options += [*size, "--tmpfs", "/dev/shm"]
        # These are held in memory, and what a job saved there would be lost without a word.
        bound = {str(entry.target) for entry in entries if entry.kind in (Kind.READ, Kind.WRITE)}
        for path in ["/", *(str(entry.target) for entry in entries if entry.kind in (Kind.COVER, Kind.DEV))]:
            if path not in bound:
                options += ["--remount-ro", path]
        return [*_CONFINEMENT, *options] if sandbox.confined else options

    def _mount(self, entry: Entry) -> list[str]:
        source, target = str(entry.source), str(entry.target)
        match entry.kind:
            case Kind.PROC:
                return ["--proc", target]
            case Kind.DEV:
                return ["--dev", target]
            case Kind.COVER:
                return ["--tmpfs", target]
            case Kind.LINK:
                return ["--symlink", os.readlink(source), target]
            case Kind.ALIAS:
                return ["--symlink", source, target]
            case Kind.DEVICE:
                return ["--dev-bind-try", source, target]
        descriptor = self._keep(pin(entry.source))
        return ["--ro-bind-fd" if entry.kind is Kind.READ else "--bind-fd", str(descriptor), target]

    def _keep(self, descriptor: int) -> int:
        self._open.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return descriptor
