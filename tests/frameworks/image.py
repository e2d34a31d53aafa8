"""An image in which the tests' environment runs, once that is mounted at its own path."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from tests.frameworks.environment import frameworks_root

LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
FOR_WHEELS = ("libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")
#: Drivers of fast networks, which bring large libraries.
UNWANTED = re.compile("ucx|ofi|psm|openib|usnic|ucc")


def frameworks_image(build_image, program, **config):
    """It has bash, Python and Open MPI."""
    folders = (LIBRARIES / "openmpi/lib/openmpi3", LIBRARIES / "pmix2/lib/pmix", Path("/usr/share/openmpi"))
    files = {str(path): path for folder in folders for path in folder.glob("*") if not UNWANTED.search(path.name)}
    files |= {str(LIBRARIES / name): LIBRARIES / name for name in (*FOR_WHEELS, "libmpi.so.40")}
    files |= {f"/bin/{name}": Path(program(name)) for name in ("mpirun", "orted")}
    files = {target: source for target, source in files.items() if source.is_file()}
    needed = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    files |= {os.path.normpath(path): Path(path) for path in re.findall(r"(/\S+) \(0x", needed)}
    return build_image(files, Env=[f"PATH={frameworks_root()}/bin:/bin"], **config)
