"""Every cause, by its stable code: whether a retry can help, and what to change. JOB stands for the job's id."""

from dataclasses import dataclass

from trainshed.spec.explanation import Retry


@dataclass(frozen=True)
class Cause:
    retry: Retry
    advice: tuple[str, ...]


def _cause(retry: Retry, *advice: str) -> Cause:
    return Cause(retry, advice)


_READ_LOGS = "Read the whole output with `trainshed job logs JOB`."
_RESUBMIT = "Then run it again with `trainshed job resubmit JOB`; `--set` changes a setting."

CAUSES = {
    "out_of_memory": _cause(
        Retry.UNLIKELY, "Raise `resources.memory`, or use less: a smaller batch, or fewer data loader workers."
    ),
    "cuda_out_of_memory": _cause(
        Retry.UNLIKELY,
        "Lower the batch size and raise gradient accumulation to match, or shorten the sequences.",
        "Gradient checkpointing, bf16 and, for a fine-tune, `method: qlora` all use less. Or ask for a larger GPU.",
    ),
    "cuda_assert": _cause(
        Retry.UNLIKELY,
        "Most often a label or a token id is outside its range. Compare them with the model's classes and vocabulary.",
        "The frame may be a later call's. Set CUDA_LAUNCH_BLOCKING=1 in `env` to get the one at fault.",
    ),
    "cuda_error": _cause(
        Retry.MAY_HELP,
        "Set CUDA_LAUNCH_BLOCKING=1 in `env` to get the call at fault.",
        "If other jobs fail on the same GPU, have an administrator look at it.",
    ),
    "gpu_unavailable": _cause(
        Retry.UNLIKELY,
        "Ask for as many GPUs as the script uses, with `resources.gpu` or --gpu. A job numbers its own from 0.",
        "Use a build of the framework for CUDA that the machine's driver supports.",
    ),
    "missing_module": _cause(
        Retry.FUTILE,
        "Add its package to `requirements`, or choose an `environment` or `image` that has it.",
        "If it is your own, check that it is in the job's `code`, and not ignored.",
    ),
    "syntax_error": _cause(Retry.FUTILE, "Correct that line, or use the version of Python that it was written for."),
    "bad_arguments": _cause(
        Retry.UNLIKELY,
        "Compare the command with the script's --help. Each of the job's `hyperparameters`, `inputs` and `outputs` is "
        "appended to it, as --NAME=VALUE.",
    ),
    "missing_command": _cause(
        Retry.UNLIKELY, "Check its spelling, and that the job's `environment` or `image` has it on its PATH."
    ),
    "missing_file": _cause(
        Retry.UNLIKELY,
        "Check the path. A job has its `code`, its `inputs` and its `mounts`; other files may be hidden from it.",
    ),
    "permission_denied": _cause(
        Retry.UNLIKELY,
        "Write to $TRAINSHED_OUTPUT_DIR or $TRAINSHED_CACHE_DIR, or to a mount that is not read-only.",
        "To run a script, put its interpreter in front, as in `bash run.sh`.",
    ),
    "python_exception": _cause(Retry.MAY_HELP, "Start from the last frame that is your own code.", _READ_LOGS),
    "signal": _cause(
        Retry.MAY_HELP,
        "SIGKILL comes from a person, or from the kernel when memory runs out: see `trainshed job usage JOB`.",
        "SIGSEGV, SIGABRT and SIGILL are crashes in compiled code. Set PYTHONFAULTHANDLER=1 in `env` to see where.",
        "SIGBUS most often means that /dev/shm is full. Raise `shared_memory`.",
    ),
    "collective_timeout": _cause(
        Retry.MAY_HELP,
        "The rank that reports it only waited. Another was slow or stuck, or skipped a call that all must make.",
        "If `trainshed job explain JOB` has no stacks of where each rank was, set `hang_timeout` below that time-out.",
    ),
    "rendezvous_timeout": _cause(
        Retry.MAY_HELP, "Check that every replica starts the same script, and leaves RANK and WORLD_SIZE as they are."
    ),
    "nccl_error": _cause(Retry.MAY_HELP, "Set NCCL_DEBUG=WARN in `env` to have NCCL say more."),
    "lost_peer": _cause(Retry.MAY_HELP, "Another rank ended too early, and did not say why.", _READ_LOGS),
    "port_in_use": _cause(
        Retry.MAY_HELP, "Use $MASTER_PORT, which is the job's own, in place of a fixed port. A bare `torchrun` does."
    ),
    "shared_memory_full": _cause(Retry.UNLIKELY, "Raise `shared_memory`, or use fewer data loader workers."),
    "disk_full": _cause(Retry.UNLIKELY, "Make room on that disk, or keep fewer checkpoints."),
    "model_gated": _cause(
        Retry.UNLIKELY,
        "Accept its terms on the hub, store your token with `trainshed secret set NAME`, and add "
        "`secrets: {HF_TOKEN: NAME}`.",
    ),
    "model_not_found": _cause(
        Retry.UNLIKELY, "Check its name. For a private model, give the job your token: `secrets: {HF_TOKEN: NAME}`."
    ),
    "unreachable": _cause(Retry.MAY_HELP, "Check that the service is up, and that jobs can reach it."),
    "judge_unreachable": _cause(Retry.MAY_HELP, "Once it answers, run the job again with `trainshed job resume JOB`."),
    "image_pull_failed": _cause(Retry.MAY_HELP, "Check the image's name, its registry, and `registry_secret`."),
    "nan_loss": _cause(
        Retry.UNLIKELY,
        "Lower the learning rate, clip the gradients, or use bf16 in place of fp16.",
        "Look in the data for missing values and empty targets, and use a checkpoint from before that step.",
    ),
    "unsuitable_dataset": _cause(Retry.FUTILE, _RESUBMIT),
    "invalid_setting": _cause(Retry.FUTILE, _RESUBMIT),
    "will_not_fit": _cause(Retry.UNLIKELY, _RESUBMIT),
    "engine_refused": _cause(Retry.UNLIKELY, _RESUBMIT),
    "start_failed": _cause(
        Retry.MAY_HELP, "See what the platform did with `trainshed job preview-log JOB --file runner.log`."
    ),
    "killed_from_outside": _cause(Retry.MAY_HELP, "Find out who or what ends processes and removes files there."),
    "hung": _cause(
        Retry.MAY_HELP,
        "Look at what the stacks wait for. Every rank must make the same collective calls, in the same order.",
        "If it is only quiet, have it print something now and then, or raise `hang_timeout`.",
    ),
    "unknown": _cause(Retry.MAY_HELP, _READ_LOGS),
}
