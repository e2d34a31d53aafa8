"""The real cluster that with_cluster.sh has started, as its administrator sees it."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from ruamel.yaml import YAML

from tests.cluster.builders import NODE, PLAIN
from tests.harness import ROOT, Site, eventually, is_alive
from trainshed.backends.kubernetes.backend import KubernetesBackend
from trainshed.backends.kubernetes.names import INSTALLATION, JOB
from trainshed.spec.kubernetes import KubernetesSettings

CHART = ROOT / "deploy/helm/trainshed"
NAMESPACE = RELEASE = CLAIM = "trainshed"


class Cluster:
    """With the chart's rights and settings, Volcano's CRDs, and a shared volume that is a folder of the node."""

    def __init__(self, shared):
        self.state = Path(os.environ["TEST_CLUSTER"])
        self.volume, self.kubeconfig = self.state / "volume", self.state / "trainshed.conf"
        self.volume.mkdir(exist_ok=True)
        self.kubectl(
            "apply", "--server-side", *(f"-f={path}" for path in (shared / "cluster/volcano/crds").glob("*.yaml"))
        )
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
        parts = (f"--show-only=templates/{name}.yaml" for name in ("rbac", "priorityclasses", "config"))
        chart = self._run("helm", "template", RELEASE, CHART, f"--namespace={NAMESPACE}", "--set=image=unused", *parts)
        self.kubectl("apply", "-f-", input=chart)
        self.claim(CLAIM, self.volume)
        self._charts_settings = YAML(typ="safe").load(self.get("configmap", RELEASE)["data"]["config.yaml"])
        config = json.loads((self.state / "admin.conf").read_text())
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", RELEASE, "--duration=24h").strip()}
        self.kubeconfig.write_text(json.dumps(config))
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        eventually(lambda: self.get("serviceaccount", "default"))

    def kubectl(self, *arguments, input=None):
        return self._run("kubectl", f"--namespace={NAMESPACE}", *arguments, input=input)

    def apply(self, *items):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-ojson") or "null")

    def of_job(self, job, kinds="pods"):
        return json.loads(self.kubectl("get", kinds, f"-l{JOB}={job.id}", "-ojson"))["items"]

    def claim(self, name, folder):
        access = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {**access, "capacity": {"storage": "1Ti"}, "hostPath": {"path": str(folder), "type": "Directory"}}
        claim = {**access, "resources": {"requests": {"storage": "1Ti"}}, "volumeName": name}
        self.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume},
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim},
        )
        self.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", f"pvc/{name}", "--timeout=60s")

    def declare(self, resources):
        """Extended resources of the node, such as GPUs, which then count for scheduling only. None removes one."""
        patch = json.dumps({"status": {"capacity": resources, "allocatable": resources}})
        self.kubectl("patch", "node", NODE, "--subresource=status", "--type=merge", "-p", patch)

    @contextmanager
    def default_memory_limit(self, size):
        spec = {"limits": [{"type": "Container", "default": {"memory": size}}]}
        self.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "memory"}, "spec": spec})
        probe = "run", "probe", f"--image={PLAIN.address}", "--dry-run=server", "-ojson"
        try:
            eventually(lambda: size in self.kubectl(*probe))
            yield
        finally:
            self.kubectl("delete", "limitrange", "memory")
            eventually(lambda: size not in self.kubectl(*probe))

    def load_image(self, archive):
        self._run("ctr", "-n", "k8s.io", "images", "import", archive.path)

    def clear(self, installation):
        """Removes what a test left, without waiting for grace periods."""
        chosen = f"-l{INSTALLATION}={installation}"
        self.kubectl("delete", "pods,services,podgroups,secrets", chosen, "--grace-period=0", "--force", "--wait=false")

    def new_folder(self):
        (folder := self.volume / secrets.token_hex(4)).mkdir()
        return folder

    def settings(self, **changes):
        """The chart's, under its ServiceAccount. The CRDs have no scheduler, unless a test has started Volcano."""
        ours = {"kubeconfig": str(self.kubeconfig), "mount_path": str(self.volume), "scheduler": "default"}
        return self._charts_settings["kubernetes"] | ours | {"default_image": PLAIN.address} | changes

    def backend(self, jobs_root, installation="contract", **changes):
        return KubernetesBackend(KubernetesSettings(**self.settings(**changes)), installation, jobs_root, lambda: None)

    def site(self, **changes):
        """A server that is not started yet. `changes` are to its `kubernetes` settings."""
        site = Site(self.new_folder())
        site.home.create()
        site.home.config_file.write_text(json.dumps({"kubernetes": self.settings(**changes)}))
        return site

    @contextmanager
    def running_site(self, **changes):
        with closing(self.site(**changes)) as site:
            for installed in list(self.volume.glob(f"*/home/{site.home.pod_runtimes.name}"))[:1]:
                shutil.copytree(installed, site.home.pod_runtimes, copy_function=os.link)  # it saves seconds
            yield site.start()
        self.clear(site.home.installation_file.read_text())

    def stop_program(self, name, number=signal.SIGKILL):
        """One of the cluster's own, such as `apiserver` or `kubelet`. Returns a function that starts it again."""
        pid = int((file := self.state / f"{name}.pid").read_text())
        argv = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        os.kill(pid, number)
        eventually(lambda: not is_alive(pid))

        def start():
            script = 'setsid "$@" </dev/null >>"log/$0.log" 2>&1 & echo $!'
            file.write_text(subprocess.check_output(["bash", "-c", script, name, *argv], cwd=self.state, text=True))
            eventually(lambda: subprocess.run(["kubectl", "get", "--raw=/readyz"], capture_output=True).returncode == 0)

        return start

    def _run(self, *argv, input=None):
        done = subprocess.run(list(map(str, argv)), input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout
