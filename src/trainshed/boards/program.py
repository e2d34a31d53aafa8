"""The real TensorBoard, on a socket that it is handed. Run as: python -m ... FOLDER PATH_PREFIX DESCRIPTOR

It ends, and removes its folder, when its standard input closes: so also when the server is killed.
"""

import io
import logging
import os
import shutil
import sys
import threading
import zipfile
from typing import Any, BinaryIO


def main(folder: str, path_prefix: str, descriptor: str) -> None:
    threading.Thread(target=_end_with_the_server, args=[folder], daemon=True).start()
    # TensorBoard would use an installed TensorFlow, which is slow to load and asks cloud metadata addresses.
    sys.modules["tensorflow"] = None  # type: ignore[assignment]
    from tensorboard import assets, default, program
    from werkzeug.serving import make_server

    def serve(app: Any, flags: object) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        make_server("unix://", 0, app, threaded=True, fd=int(descriptor)).serve_forever()

    files = _with_relative_fonts(assets.get_default_assets_zip_provider()())
    # Only the plug-ins that read nothing but event files: the projector opens any path that a job names.
    board = program.TensorBoard(default.get_static_plugins(), lambda: io.BytesIO(files), serve)
    # Its fast loader is a second program, which listens on a TCP port.
    board.configure(logdir=f"{folder}/runs", path_prefix=path_prefix, load_fast="false", reload_multifile=True)
    board.launch()


def _with_relative_fonts(web_files: BinaryIO) -> bytes:
    """Its page asks for fonts at the server's root, whatever its path prefix."""
    changed = io.BytesIO()
    with web_files, zipfile.ZipFile(web_files) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"url(/font-roboto/", b"url(font-roboto/"))
    return changed.getvalue()


def _end_with_the_server(folder: str) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
