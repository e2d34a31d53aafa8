import subprocess
import sys

WATCHER = """
import subprocess
from trainshed.agent import processes

read, stat, tree = [], processes._stat, processes.Descendants()
processes._stat = lambda pid: read.append(pid) or stat(pid)
assert tree.pids() == [] and 1 in read
read.clear()
with subprocess.Popen(["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"], stdin=-1, stdout=-1) as shell:
    grandchild = int(shell.stdout.readline())
    assert tree.pids() == [shell.pid, grandchild]
assert tree.pids() == [] and 1 not in read
"""


def test_later_looks_find_new_descendants_and_pass_over_older_processes():
    subprocess.run([sys.executable, "-c", WATCHER], check=True, timeout=60)
