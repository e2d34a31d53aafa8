"""`forks.py SCRIPT [MODULE...]` imports the Trainer once, and runs SCRIPT in a fork for each line of JSON on its input.

That spares each of many short runs the seconds that the imports take. It answers each line with the exit codes.
"""

import json
import os
import runpy
import sys
import traceback

import torch._dynamo  # noqa: F401
from transformers import Trainer

script, *more_modules = sys.argv[1:]
list(map(__import__, more_modules))
sys.path.insert(0, os.path.dirname(script))


def start(order, env):
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        os.environ.update(env)
        os.chdir(order["cwd"])
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1), os.dup2(log, 2)
        if order.get("unhooked"):
            Trainer.train = Trainer.train.__wrapped__
        sys.argv = [script, *order["arguments"]]
        runpy.run_path(script, run_name="__main__")
    except SystemExit as error:
        os._exit(error.code or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


for line in sys.stdin:
    order = json.loads(line)
    pids = [start(order, env) for env in order["ranks"]]
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]), flush=True)
