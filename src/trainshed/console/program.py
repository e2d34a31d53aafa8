"""The console, on a socket that it is handed. Run as: python -m ... DESCRIPTOR, with its setup as a line of input.

It ends, and removes its uploads, when its standard input closes: so also when the server is killed.
"""

import json
import logging
import os
import shutil
import socket
import sys
import threading
from pathlib import Path

from trainshed.memory import prepare_to_load, settle_in


def main(descriptor: str) -> None:
    prepare_to_load("aiohttp", "requests", "websocket")  # Socket.IO loads them for its client
    given = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s console: %(message)s")
    # Imported late, so that a server which dies meanwhile is noticed.
    import uvicorn

    from trainshed.client.reach import only_files_in
    from trainshed.console.app import create_app
    from trainshed.spec.console import ConsoleSetup

    setup = ConsoleSetup(**given)
    config = uvicorn.Config(
        create_app(setup), log_config=None, access_log=False, proxy_headers=False, ws_ping_interval=None
    )
    settle_in()
    with only_files_in(Path(setup.folder, "nothing")):
        uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])


def _end_with_the_server() -> None:
    os.read(0, 1)
    # The working folder is this process's own even if a new server has made another of the same name by now.
    for entry in os.scandir("."):
        shutil.rmtree(entry.name, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
