"""A script that uses what ModelArts promises, and the checks of what it reports."""

import json

REPORT = """
import json, os, socket, sys
env, rank = os.environ, int(os.environ["VC_TASK_INDEX"])
master = "{MA_VJ_NAME}-{MA_TASK_NAME}-0.{MA_VJ_NAME}".format(**env), int(env["MASTER_PORT"])
open("/cache/%d" % rank, "w").close()
open("made-by-%d" % rank, "w").close()
if rank == 0:
    met = socket.create_server(master).accept()[0].recv(9).decode()
while rank == 1:
    try:
        met = socket.create_connection(master).sendall(b"1")
        break
    except ConnectionRefusedError:
        pass
hosts = [socket.gethostbyname(host) for host in env["VC_WORKER_HOSTS"].split(",")]
seen = {"cwd": os.getcwd(), "argv": sys.argv[1:], "cache": os.listdir("/cache"), "hosts": hosts, "met": met}
print(json.dumps(dict(seen, env=dict(env))))
"""


def check_reports(user, job, job_dir, hosts=("127.0.0.1",) * 2):
    """For two replicas of demo-code/tools/report.py. Returns their reports."""
    assert job.status == "succeeded", (job.message, user.lines(job))
    reports = sorted(map(json.loads, user.lines(job)), key=lambda report: report["env"]["VC_TASK_INDEX"])
    assert [report["met"] for report in reports] == ["1", None]
    for rank, report in enumerate(reports):
        env = report["env"]
        assert (env["MA_JOB_DIR"], report["cwd"]) == (job_dir, f"{job_dir}/demo-code/tools")
        assert (env["VC_TASK_INDEX"], env["MA_NUM_HOSTS"], env["MA_NUM_GPUS"]) == (str(rank), "2", "0")
        assert env["VC_WORKER_HOSTS"].split(",")[1] == "{MA_VJ_NAME}-{MA_TASK_NAME}-1.{MA_VJ_NAME}".format(**env)
        assert (report["cache"], report["hosts"]) == ([str(rank)], list(hosts))
    return reports
