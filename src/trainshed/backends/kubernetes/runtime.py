"""Puts the supervisor's code on the shared volume, with a Python to run it, since an image's own may be too old.

That Python is a copy of the server's, with the libraries and the loader that it needs, so it uses nothing of the
image. Where it cannot run, as on a node of another architecture, the image's must be 3.11 or later.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from importlib import resources
from pathlib import Path

from trainshed.agent.pod.places import RUNTIME
from trainshed.jobfolder.layout import remove_tree

#: NVIDIA's library lies in the second folder where the cluster mounts the driver itself.
_CARRIED = f"{RUNTIME}/loader --library-path {RUNTIME}/libraries:/usr/local/nvidia/lib64 {RUNTIME}/bin/python3"
_MAIN = f'import sys; sys.path.append("{RUNTIME}"); from trainshed.agent.pod.supervisor import main; main(sys.argv[1])'
START_SCRIPT = f"""\
for python in '{_CARRIED}' python3 python; do
  $python -I -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
    exec $python -I -S -B -X utf8 -c '{_MAIN}' "$1"
done
echo "The server's Python does not run on this node, so the image needs Python 3.11 or later." >&2
exit 1
"""

_UNUSED = (
    *("test", "site-packages", "dist-packages", "config-3*", "idlelib", "tkinter", "turtledemo", "ensurepip"),
    *("lib2to3", "pydoc_data", "distutils", "*.opt-?.pyc", "_tkinter*", "_test*", "_curses*", "readline*", "_sqlite3*"),
)


class Runtime:
    """Its folder is named after its contents, so an upgrade changes nothing under a running pod."""

    def __init__(self, root: Path) -> None:
        agent = Path(str(resources.files("trainshed.agent")))
        self._sources = {str(path.relative_to(agent)): path.read_bytes() for path in sorted(agent.rglob("*.py"))}
        identity = repr((sys.version, sysconfig.get_platform(), self._sources))
        self.folder = root / hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._lock = threading.Lock()
        self.may_have_others = True

    def install(self) -> None:
        with self._lock:
            if not self.folder.exists():
                self._install()

    def remove_others(self) -> None:
        """Those of earlier releases, and drafts. No pod of an earlier server may be left."""
        with self._lock:
            for other in set(self.folder.parent.glob("*")) - {self.folder}:
                remove_tree(other)
            self.may_have_others = False

    def _install(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=self.folder.parent))
        self._write_agent(draft / "trainshed")
        _copy_python(draft)
        for path in (draft, *draft.rglob("*")):  # for a job of any user
            path.chmod(0o755)
        draft.rename(self.folder)

    def _write_agent(self, package: Path) -> None:
        for name, source in self._sources.items():
            (path := package / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
        (package / "__init__.py").touch()
        compile_all = [sys.executable, "-I", "-m", "compileall", "-q", "-d", str(RUNTIME / package.name), str(package)]
        subprocess.run(compile_all, capture_output=True)


def _copy_python(target: Path) -> None:
    library = Path(os.__file__).parent
    copied = target / sys.platlibdir / library.name
    # With their times, or Python would find the compiled modules stale.
    shutil.copytree(library, copied, ignore=shutil.ignore_patterns(*_UNUSED), ignore_dangling_symlinks=True)
    for name in ("bin", "libraries"):
        (target / name).mkdir()
    shutil.copy(interpreter := os.path.realpath(sys.executable), target / "bin" / "python3")
    if shutil.which("ldd") is None:
        return
    modules = [str(library / path.relative_to(copied)) for path in copied.rglob("*.so")]
    needed = subprocess.run(["ldd", interpreter, *modules], capture_output=True, text=True).stdout
    for name, path in set(re.findall(r"^\s+(?:(\S+) => )?(/.+) \(0x", needed, re.MULTILINE)):
        is_loader = not name or name.startswith("/")
        shutil.copy(path, target / "loader" if is_loader else target / "libraries" / name)
