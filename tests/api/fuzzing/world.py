"""A server with one of everything, and for each operation a request that it accepts."""

import hashlib
from pathlib import Path

from sqlalchemy import text

from tests.api.fuzzing.outside import Outside
from tests.containers.images import layer, write_archive
from tests.harness import Site, eventually
from tests.hub.folders import whole_model, write_folder
from trainshed.db.database import connect
from trainshed.spec.units import plural

#: The names of each kind of thing that is there from the start. The second is only for deleting, so nothing uses it.
OWN, SPARE = "own", "spare"
CATALOG = ("pool", "queue", "flavor", "environment", "storage", "registry", "judge", "notifier")
PASSWORD = "a long enough password"
ROWS = b"prompt,completion\n,\n" + b"".join(b"question %d,answer %d\n" % (n, n) for n in range(40))
PREDICTIONS = b'{"prediction": "a", "references": ["a"]}\n'
SCRIPT = """
echo 'step 1 loss=0.5'
echo '{"step": 1, "val_loss": 1}
{"step": 2, "val_loss": NaN}' >> $TRAINSHED_METRICS_FILE
echo weights | tee $TRAINSHED_OUTPUT_DIR/model_{1,2}.pt
"""
_FIGURES = {"label": "a", "samples": 1, "precision": 1, "recall": 1, "f1": 1}
_MATRIX = {"samples": 1, "accuracy": 1, "macro_f1": 1, "labels": ["a"], "counts": [[1, 0]], "per_label": [_FIGURES]}
REPORT_FILES = {
    "report.json": {
        "samples": 1,
        "metrics": {"bleu": {"value": 1, "low": 0, "high": 2}},
        "summary": "",
        "warnings": [],
    },
    "samples.jsonl": {"row": 1, "prompt": [], "references": ["a"], "model": {"prediction": "a", "scores": {"bleu": 1}}},
    "confusion/model.json": _MATRIX | {"other_answers": []},
}


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class World:
    def __init__(self, folder):
        self.site = site = Site(folder).start("--cpus=4", "--gpus=2", "--memory=64Gi")
        self.outside = Outside(site.cwd)
        self.finished, self.running = site.run(SCRIPT).id, site.submit(["sleep", "1d"]).id
        eventually(lambda: site.client.jobs.get(self.running).status == "running")
        site.client.nodes.update("local", cordoned=True)
        self.member = site.colleague(tenant="default")
        self.tokens = {"member": self.member.token, "administrator": site.address.token}
        self._database = connect(site.database_url or site.home.database_file)
        self.bodies = self._bodies()
        self._fill()

    def started_jobs(self):
        return {job_id for (job_id,) in self._sql("SELECT id FROM jobs WHERE attempt > 0")}

    def path_parameters(self, operation, method, path):
        """They name neither of the two users who send the requests, nor their tokens."""
        job_id = self.finished
        if "/report" in path or "/confusion" in path:
            job_id = self.evaluation
        elif "/inference" in path or "/openai" in path:
            job_id = self.service
        elif operation == "take_stacks":
            job_id = self.running
        elif path.endswith(("/priority", "/resume", "/stop", "/release", "/restore", "/tensorboard")):
            job_id = self.waiting
        elif operation == "purge_job":
            job_id = self.released
        name = SPARE if method == "DELETE" and operation not in ("unsubscribe", "delete_secret") else OWN
        names = dict.fromkeys(("algorithm", "dataset", "model", "project", "secret", "topic", "user", "tenant"), name)
        return names | {
            "job_id": job_id,
            "name": "local" if "/nodes" in path else name,
            "digest": digest(ROWS),
            "image": f"{name}:latest",
            "file": "config.json",
            "matrix": "last",
            "report_file": "report.html",
            "subscription": self.subscription,
            "token_id": self.token_id,
        }

    def query(self, operation):
        return {
            "find_job": {"job": self.finished},
            "compare_jobs": {"job": [self.finished, self.evaluation]},
            "delete_checkpoint": {"which": "1"},
            "delete_model": {"all_versions": "true"},
        }.get(operation, {})

    def _bodies(self):
        """By operation. Each `name` is replaced by a new one."""
        folder, host = self.site.cwd, self.outside.host
        training = {"kind": "training", "command": "true"}
        inference = {"kind": "inference", "model": OWN}
        jobs = [
            training | {"inputs": {"a": {"dataset": OWN}}, "notify": {"topic": OWN}, "tolerations": [{"key": "a"}]},
            {"kind": "finetune", "model": OWN, "dataset": OWN, "evaluate": {"judge": {"model": OWN}}},
            {"kind": "evaluation", "model": OWN, "dataset": OWN},
            {"kind": "export", "model": OWN},
            inference,
            {"algorithm": OWN},
        ]
        named = {"name": OWN}
        bucket = {"bucket": "bucket", "endpoint": f"http://{host}", "anonymous": True}
        return {
            **dict.fromkeys(("create_job", "check_job", "offered_images"), jobs),
            **{f"create_{noun}": [named] for noun in ("pool", "queue", "flavor", "tenant", "project", "topic")},
            **{f"create_{noun}": [named] for noun in ("user", "token")},
            "create_environment": [named | {"path": str(folder / "environment")}],
            "create_storage": [named | {"path": str(folder / "storage")}, named | bucket],
            "create_registry": [named | {"address": host, "insecure": True}],
            "create_judge": [named | {"url": f"http://{host}/v1", "model": "judge"}],
            "create_notifier": [named | {"url": f"json://{host}"}],
            "create_algorithm": [named | {"template": training}],
            "add_dataset": [named | {"content": digest(ROWS), "filename": "rows.csv", "skip_invalid": True}],
            "preview_dataset": [{"content": digest(ROWS), "filename": "rows.csv"}],
            "add_image": [named | {"address": f"{host}/base:1"}],
            "sync_images": [{"registry": OWN}],
            **{f"{verb}_model": [named | {"files": {"model.pt": digest(ROWS)}}] for verb in ("add", "check")},
            "save_checkpoint": [named | {"step": "2"}],
            "start_inference": [inference],
            "complete_chat": [{"model": "after", "messages": [{"role": "user", "content": "Hello"}]}],
            "set_priority": [{"priority": "high"}],
            "set_secret": [{"value": "a value"}],
            "set_password": [{"password": PASSWORD}],
            "log_in": [{"token": self.member.token}, {"user": OWN, "password": PASSWORD}],
            "subscribe": [{"notifier": OWN}],
        }

    def _fill(self):
        site, member, folder = self.site, self.member.client, self.site.cwd
        write_folder(folder, {"environment/bin/python": b"", "storage/rows.csv": ROWS})
        with site.http() as http:
            for content in (ROWS, PREDICTIONS):
                http.put(f"/blobs/{digest(content)}", content=content).raise_for_status()
            for name in (OWN, SPARE):
                for noun in (*CATALOG, "tenant", "project", "user", "algorithm"):
                    body = self.bodies[f"create_{noun}"][0] | {"name": name}
                    http.post(f"/{plural(noun)}", json=body).raise_for_status()
                member.datasets.add(name, folder / "storage" / "rows.csv", skip_invalid=True)
                member.models.add(name, whole_model(folder / "model"), share="tenant")
                member.images.add(name, archive=write_archive(folder / "image.tar", [layer({"/a": b""})]).path)
                member.topics.create(name)
            evaluation = http.post("/jobs", json={"kind": "evaluation", "predictions": digest(PREDICTIONS)}).json()
            self.service = http.post("/inference", json={"model": OWN}).json()["job"]["id"]
        member.secrets.set(OWN, "a value")
        self.subscription = member.topics.subscribe(OWN, OWN).id
        self.token_id = member.tokens.create(OWN).id
        self.waiting, self.released = (self.member.submit("true").id for _ in range(2))
        member.jobs.release(member.jobs.stop(self.released).id)

        # No engine runs here, so this stands in for its work.
        self.evaluation = site.client.jobs.stop(evaluation["id"]).id
        write_folder(Path(evaluation["output_dir"]), REPORT_FILES)
        self._sql(f"UPDATE jobs SET status = 'succeeded' WHERE id = '{self.evaluation}' RETURNING id")

    def _sql(self, statement):
        with self._database.begin() as connection:
            return connection.execute(text(statement)).all()
