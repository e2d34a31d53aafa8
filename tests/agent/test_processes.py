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


NEIGHBOUR_WATCHER = """
import subprocess
from trainshed.agent import processes

read, stat, tree = [], processes._stat, processes.Descendants()
processes._stat = lambda pid: read.append(pid) or stat(pid)
print(tree.pids(), flush=True)
neighbour = int(input())
assert tree.pids() == [] and neighbour in read
read.clear()
with subprocess.Popen("cat", stdin=-1) as child:
    assert tree.pids() == tree.pids() == [child.pid] and neighbour not in read
"""


def test_a_later_process_of_somebody_else_is_read_only_once():
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR_WATCHER], stdin=-1, stdout=-1) as watcher:
        assert watcher.stdout.readline() == b"[]\n"
        with subprocess.Popen("cat", stdin=-1) as neighbour:
            watcher.communicate(b"%d\n" % neighbour.pid, timeout=60)
    assert watcher.returncode == 0
