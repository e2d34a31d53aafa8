"""What each page's examples take for granted, and what must hold after them.

A scene is named after its page. It takes the reader and pytest's fixtures, and yields while the page is followed.
Outside services are played by servers on loopback.
"""

import json
import os
import runpy
import sys
from contextlib import closing

from tests.checkpoints.writers import archive
from tests.containers.images import layer, write_archive
from tests.containers.registry import Registry
from tests.harness import eventually
from tests.judges.stand_in import StandInJudge
from tests.notifications.receivers import MailReceiver, WebReceiver

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The tiny model, on the stand-in for Hugging Face.
TINY_MODEL = "someone/tiny"
TRAIN = "print('step 1 loss=0.5 val_loss=0.6')\n"
FAILING = """import os, time

batch = {"text": "Hello"}


def load_batch():
    time.sleep(0 if os.environ["RANK"] == "1" else 600)
    return batch["label"]


load_batch()
"""


def running(user, **fields):
    job = user.submit([sys.executable, "-c", "import time; print('up', flush=True); time.sleep(600)"], **fields)
    eventually(lambda: len(user.lines(job)) == job.spec["replicas"])
    return job.id


def with_bucket(reader, bucket, name, schemes=("s3",)):
    bucket.put({"data/rows.txt": "row", "demo-code/train.py": TRAIN, "src/demo-code/train.py": TRAIN})
    bucket.register(reader.site)
    reader.swaps |= {f"{scheme}://{name}": f"{scheme}://{bucket.name}" for scheme in schemes}


def new_folder(reader, name):
    (folder := reader.folder.parent / name).mkdir()
    return folder


def administration(reader, program):
    program("bwrap")
    reader.write("train.py", "import sys; open(sys.argv[2], 'w').write('trained')")
    data = new_folder(reader, "data")
    reader.swaps = {
        "TEAM": "lab",
        "user create NAME --tenant TEAM": "user create ada --tenant lab --json > ~/ada.json",
        "/opt/conda/envs/torch": sys.prefix,
        "/srv/corpora": new_folder(reader, "corpora"),
        "/srv/TEAM": data,
        "trainshed login https://HOST:8470": "unset TRAINSHED_HOME\n"
        """python -c 'import json, sys; print(json.load(sys.stdin)["token"])' < ~/ada.json |"""
        f"trainshed login {reader.site.address.url}",
    }
    yield
    assert (data / "run-1").read_text() == "trained"


def algorithms(reader):
    reader.write("train.py", TRAIN)
    reader.write("job.yaml", "kind: training\ncommand: python train.py\nhyperparameters: {lr: 0.1, warmup: 10}")
    reader.client.flavors.create("a100-x2", gpu=2)
    photos = new_folder(reader, "photos")
    (photos / "june").mkdir()
    reader.client.storages.create("photos", path=str(photos))
    (photos / "june/1.jpg").write_text("photo")
    one, other = (reader.site.run(f"echo step 1 val_loss={loss}").id for loss in (0.5, 0.4))
    reader.swaps = {"s3://photos": "storage://photos", "JOB": one, "OTHER_JOB": other}
    yield


def backup(reader):
    backups = new_folder(reader, "backups")
    reader.swaps = {"/mnt/backups": backups, "FILE": f"{backups}/*.tar"}
    reader.swaps["~/.local/share/trainshed/.restore/TIME"] = "$(echo $TRAINSHED_HOME/.restore/*)"
    yield


def checkpoints(reader):
    (weights := reader.folder / "weights").write_bytes(archive())
    save = f"echo step $n val_loss=0.$n; cp {weights} $TRAINSHED_OUTPUT_DIR/model_$n.pt"
    reader.swaps["JOB"] = reader.site.run(f"for n in 100 200 300; do {save}; done").id
    yield
    assert [each.step for each in reader.client.checkpoints.list(reader.swaps["JOB"]).items] == [100, 300]


def console(reader):
    reader.swaps["JOB"] = reader.site.run("true").id
    yield


def datasets(reader):
    reader.write("faq.jsonl", '{"question": "Tea?", "answer": "Yes."}\n')
    reader.write("tickets.csv", "Subject,Body,Queue\nPrinter,It jams,hardware\n")
    rows = {line: f"Ticket {line},Help,hardware" for line in range(2, 342)} | {17: "Hi,Help,", 52: "Hi,Help,me,login"}
    reader.write("may.csv", "\n".join(["Subject,Body,Queue", *rows.values()]))
    yield
    for number, line in enumerate((reader.folder / "records.jsonl").read_text().splitlines()):
        reader.client.datasets.add(f"record-{number}", reader.write("record.jsonl", line))
        assert json.loads(b"".join(reader.client.datasets.export(f"record-{number}"))) == json.loads(line)


def frameworks(reader, engine_python):
    reader.write("train.py", TRAIN)
    reader.env["PATH"] += f"{os.pathsep}{engine_python.parent}"
    yield


def images(reader, program):
    program("docker-registry"), program("htpasswd")
    image = write_archive(reader.folder / "image.tar", [layer({"/a": b"text"})])
    with closing(Registry(new_folder(reader, "registry"))) as registry:
        registry.push(image, "team/torch", "2.10")
        reader.swaps = {
            "registry.example/team --default": f"{registry.host}/team --default --insecure",
            "10.0.0.7:5000": f"{registry.host}/lab",
            "USER:PASSWORD": ":".join(registry.credentials),
            "registry.example/team/tools:3": registry.push(image, "team/tools", "3"),
            "trainshed image sync main": "trainshed image sync main --repository torch",
            "docker save tools:4": "cat image.tar",
        }
        reader.client.tenants.create("vision")
        yield


def jobs(reader, bucket):
    reader.write("train.py", TRAIN), reader.write("prepare.py", "")
    reader.write("job.yaml", "kind: training\ncommand: python train.py")
    reader.env["WANDB_API_KEY"] = "key"
    with_bucket(reader, bucket, "team")
    reader.swaps |= {"shell JOB": f"shell {running(reader.site, replicas=2)}", "JOB": reader.site.run("true").id}
    yield


def logs_and_metrics(reader):
    reader.swaps["JOB"] = reader.site.run("echo step 1 loss=0.5").id
    yield
    jobs = [reader.client.jobs.find("example")]
    jobs += [reader.site.run(["echo", line]) for line in (reader.folder / "printed.txt").read_text().splitlines()]
    for job in jobs:
        assert any("loss" in each.name for each in reader.client.jobs.metrics(job.id).series), job.spec["command"]


def notifications(reader):
    reader.write("train.py", TRAIN)
    with closing(MailReceiver()) as mail, closing(WebReceiver()) as web:
        reader.swaps["mailtos://USER:PASSWORD@smtp.example.com?from=trainshed@example.com"] = mail.url()
        yield
        assert mail.mails[0][0] == ["ada@example.com"]

        secret = f"whsec_{'a' * 32}"
        reader.client.notifiers.create("hook", url=f"http://{web.place}/hook", signing_secret=secret)
        reader.client.topics.subscribe("team", "hook", events=["JobFailed"])
        reader.site.run("false", notify="team")
        (sent,) = eventually(lambda: web.requests)
        shown = json.loads((reader.folder / "webhook.json").read_text())
        assert (sent.json.keys(), sent.json["job"].keys()) == (shown.keys(), shown["job"].keys())
        is_genuine = runpy.run_path(reader.folder / "webhook.py")["is_genuine"]
        assert is_genuine(secret, sent.headers, sent.body) and not is_genuine(secret, sent.headers, sent.body + b" ")


def people(reader):
    reader.client.projects.create("vision")
    reader.swaps = {"FILE": reader.write("token", "hf_token"), "P": "vision"}
    yield


def resources(reader):
    reader.client.tenants.create("lab")
    reader.client.environments.create("torch", path=sys.prefix)
    reader.client.storages.create("lab-data", path=str(new_folder(reader, "data")), tenants=["lab"])
    yield


def resuming(reader):
    reader.write("train.py", TRAIN)
    reader.swaps["JOB"] = reader.site.run("[ $TRAINSHED_ATTEMPT = 2 ]").id
    yield
    assert reader.client.jobs.wait(reader.swaps["JOB"]).status == "succeeded"


def sdk_and_api(reader):
    reader.env |= {"TRAINSHED_URL": reader.site.address.url, "TRAINSHED_TOKEN": reader.site.address.token}
    yield
    assert reader.client.jobs.list(limit=1).items[0].spec["command"] == "echo hello"


def server(reader):
    reader.swaps["curl -s http://127.0.0.1:8470"] = (
        "trainshed server start --json > ~/server.json; "
        """curl -s $(python -c 'import json, sys; print(json.load(sys.stdin)["url"])' < ~/server.json)"""
    )
    yield


def storage(reader, bucket, minio):
    with_bucket(reader, bucket, "lab")
    reader.client.tenants.create("lab")
    job = reader.site.run("echo weights | cat > $train_url/model", outputs={"train_url": f"s3://{bucket.name}/out"})
    reader.swaps |= {
        "/srv/corpora": new_folder(reader, "corpora"),
        "--bucket lab --endpoint http://minio.example.org:9000": f"--bucket {minio.bucket().name} "
        f"--endpoint {minio.endpoint}",
        "KEY": f"{minio.keys['access_key']} <<< {minio.keys['secret_key']}",
        "JOB": job.id,
    }
    yield
    assert (reader.folder / job.id / "outputs/train_url/model").read_text() == "weights\n"


def troubleshooting(reader, program, engine_python):
    """The reader is a member, as only an administrator may name any path or image."""
    program("bwrap")
    owner, member = reader.client, reader.site.colleague(tenant="default", name="ada")
    reader.env |= member.env
    reader.write("train.py", "import sys; open(sys.argv[-1])")
    reader.write("data/rows.csv", "text,category\nIt jams,hardware\nNo refund,billing\n")
    reader.write(".gitignore", "data/")
    reader.write("job.yaml", "kind: training\ncommand: python train.py\n")
    reader.write("scores.yaml", "kind: evaluation\npredictions: answers.jsonl\nmetrics: [perplexity]\n")
    answers = [{"prompt": "Tea?", "prediction": "Yes.", "references": [f"Yes, {n} cups."]} for n in range(3)]
    answers = reader.write("answers.jsonl", "".join(f"{json.dumps(each)}\n" for each in answers))
    owner.datasets.add("tickets", reader.folder / "data/rows.csv", mapping={"prompt": "text", "response": "category"})
    owner.storages.create("corpora", path=str(corpora := new_folder(reader, "corpora")))
    (corpora / "wiki").mkdir()
    for name, framework in [("torch", "pytorch"), ("keras", "tensorflow")]:
        image = write_archive(reader.folder.parent / "image.tar", [layer({"/a": name.encode()})])
        owner.images.add(name, version="2", archive=image.path, framework=framework, platform=True)

    code = new_folder(reader, "failing")
    (code / "train.py").write_text(FAILING)
    member.run("python train.py", name="pair", code=str(code), framework="pytorch", replicas=2)
    with closing(StandInJudge()) as judge:
        judge.respond_to_trial = lambda call: (401, {}, {"error": {"message": "Incorrect API key."}})
        owner.judges.create("big", url=judge.url, model="large")
        evaluation = {"kind": "evaluation", "name": "graded", "predictions": str(answers), "judge": "big"}
        member.finish(member.client.jobs.create(evaluation))
    reader.swaps["JOB"] = running(member, name="first", resources={"gpu": 4, "cpu": 8})
    member.submit("true", name="second", resources={"gpu": 1})
    yield


# The scenes from here on share the quick start's fine-tune.


def quick_start(reader):
    reader.swaps[MODEL] = TINY_MODEL
    yield
    assert (reader.folder / "results/output/result.txt").read_text() == "done"
    assert reader.client.jobs.report(reader.client.jobs.find("ticket-sorter").id).verdict


def fine_tuning(reader):
    reader.swaps[MODEL] = TINY_MODEL
    yield


def evaluation(reader):
    rows = [f"My {category} thing {n} is broken,{category}\n" for n in range(4) for category in ("billing", "login")]
    tickets = reader.write("test.csv", "".join(["prompt,response\n", *rows]))
    reader.client.datasets.add("tickets-test", tickets)
    for name in ("new.jsonl", "old.jsonl"):
        reader.write(name, '{"prediction": "text", "references": ["text"]}\n')
    yield


def judges(reader):
    reader.client.tenants.create("research")
    with closing(StandInJudge()) as judge:
        reader.client.judges.create("big", url=judge.url, model="large")
        reader.swaps = {"https://llm.example.com/v1": judge.url, "--key": "--key <<< key"}
        yield


def models(reader):
    yield
    assert (reader.folder / "mine-v1/config.json").exists()


def comparing(reader):
    service = reader.client.inference.start(finetune_job="ticket-sorter").job.id
    reader.client.inference.wait(service)
    reader.swaps = {"http://SERVER": reader.site.address.url, "JOB": service, "TOKEN": reader.site.address.token}
    yield


def coming_from(reader, bucket):
    with_bucket(reader, bucket, "team", schemes=["obs"])
    reader.swaps["smollm2-135m"] = TINY_MODEL
    reader.client.nodes.update("local", cordoned=True)  # or a second fine-tune would start
    yield
    assert reader.client.jobs.find("sorter").status == "queued"
