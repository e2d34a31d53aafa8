"""The address of every page. Keyword arguments become the query: `job(id, tab="logs")`."""

from urllib.parse import quote, urlencode

DASHBOARD = "/"
PROJECTS = "/projects"
TRAINING = "/training"
FINETUNING = "/finetuning"
EVALUATION = "/evaluation"
COMPARE_JOBS = "/compare"
TENSORBOARD = "/open-tensorboard"
RECYCLE_BIN = "/recycle-bin"
NEW_TRAINING = "/new/training"
NEW_FINETUNE = "/new/finetune"
NEW_EVALUATION = "/new/evaluation"
NEW_ALGORITHM = "/new/algorithm"
NEW_DATASET = "/new/dataset"
ALGORITHMS = "/algorithms"
DATASETS = "/datasets"
MODELS = "/models"
CHAT = "/chat"
ADMIN = "/admin"
ACCOUNT = "/account"
SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"

#: By a job's kind.
JOB_LISTS = {"training": TRAINING, "finetune": FINETUNING, "evaluation": EVALUATION}
JOB_LIST_TITLES = {"training": "Training", "finetune": "Fine-tuning", "evaluation": "Evaluation"}
JOB_FORMS = {"training": NEW_TRAINING, "finetune": NEW_FINETUNE, "evaluation": NEW_EVALUATION}

QueryValue = str | int | None


def with_query(path: str, /, **query: QueryValue) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, safe='/@:,')}" if given else path


def job(job_id: str, **query: QueryValue) -> str:
    return _under("/jobs", job_id, query)


def resubmit(kind: str, job_id: str) -> str:
    """The form of a job's kind, filled in from that job."""
    return with_query(JOB_FORMS[kind], job=job_id)


def new_finetune(*, model: str | None = None, dataset: str | None = None) -> str:
    """`model` and `dataset` are written as in a job file, such as `intents@2`."""
    return with_query(NEW_FINETUNE, model=model, dataset=dataset)


def new_evaluation(*, finetune_job: str | None = None, model: str | None = None, dataset: str | None = None) -> str:
    return with_query(NEW_EVALUATION, finetune_job=finetune_job, model=model, dataset=dataset)


def report(job_id: str, **query: QueryValue) -> str:
    """An evaluation's; or, for a fine-tune, that of the evaluation which it queued."""
    return with_query(f"{job(job_id)}/report", **query)


def chat(
    *, finetune_job: str | None = None, checkpoint: int | None = None, model: str | None = None, job: str | None = None
) -> str:
    """Two chats side by side. `job` is an inference job; without one, the page offers to start it."""
    return with_query(CHAT, finetune_job=finetune_job, checkpoint=checkpoint, model=model, job=job)


def project(name: str, **query: QueryValue) -> str:
    return _under(PROJECTS, name, query)


def algorithm(name: str, **query: QueryValue) -> str:
    return _under(ALGORITHMS, name, query)


def dataset(name: str, **query: QueryValue) -> str:
    return _under(DATASETS, name, query)


def model(name: str, **query: QueryValue) -> str:
    return _under(MODELS, name, query)


def admin(section: str, **query: QueryValue) -> str:
    return _under(ADMIN, section, query)


def user(name: str) -> str:
    return _under(admin("users"), name, {})


def topic(name: str, **query: QueryValue) -> str:
    return _under(admin("topics"), name, query)


def _under(folder: str, name: str, query: dict[str, QueryValue]) -> str:
    return with_query(f"{folder}/{quote(name, safe='@:', errors='replace')}", **query)
