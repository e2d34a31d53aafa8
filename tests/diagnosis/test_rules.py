"""Logs that no CPU can cause, in the wording of torch and NCCL, and logs that are meant to mislead."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.diagnosis.samples import diagnosed, traceback
from tests.harness import ROOT
from trainshed.agent.last_words import KernelKills, take_last_words
from trainshed.backends.kubernetes.fates import trouble
from trainshed.backends.kubernetes.names import CONTAINER
from trainshed.backends.protocol import LastWord
from trainshed.diagnosis.causes import CAUSES
from trainshed.diagnosis.outcome import failed_start
from trainshed.diagnosis.rules import RULES, START_RULES
from trainshed.engine import output

CUDA_HINTS = """
CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.
For debugging consider passing CUDA_LAUNCH_BLOCKING=1
Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.
"""
KERNEL_ASSERT = "Loss.cu:1: nll_loss_kernel: block: [0,0,0], thread: [2,0,0] Assertion `t < n_classes` failed.\n"
CUDA_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB. GPU 0 has a total capacity of 8 GiB"
WATCHDOG = (
    "[rank2]:[E101 00:00:00.1 ProcessGroupNCCL.cpp:1] [Rank 2] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=5, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600001 milliseconds\n"
    "terminate called after throwing an instance of 'c10::DistBackendError'\nframe #0: c10::Error::Error\n"
)
NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:1, unhandled system error\n"
NCCL_SHM = (
    "ncclSystemError: System call failed.\nLast error:\nError while creating shared memory segment /dev/shm/nccl-a"
)
NCCL_PEER = NCCL + "ncclRemoteError: A call failed\nLast error:\nremote process exited or there was a network error"
LINK = "\nDuring handling of the above exception, another exception occurred:\n\n"
MISSING = "ModuleNotFoundError: No module named 'apex'"


def torchrun(*exits):
    """Its own traceback and report. It takes the last for the first to fail."""
    blocks = [f"  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: 9)\n" for rank, code in exits]
    blocks.insert(-1, "Root Cause (first observed failure):\n")
    return traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \nt.py FAILED") + "".join(
        blocks
    )


def of_rank(rank, message):
    return traceback(message, f"[rank{rank}]: ")


@pytest.mark.parametrize(
    ("log", "code", "cause", "words"),
    [
        (traceback(CUDA_OOM), 1, "cuda_out_of_memory", "3.00 GiB"),
        (" 40%|##  | 4/10 [00:01<00:02, 3it/s]" + traceback(CUDA_OOM), 1, "cuda_out_of_memory", "t.py, line 9"),
        (traceback(CUDA_OOM) + LINK + traceback("RuntimeError: step failed"), 1, "cuda_out_of_memory", "GPU"),
        (traceback("RuntimeError: CUDA error: out of memory" + CUDA_HINTS), 1, "cuda_out_of_memory", "GPU"),
        (traceback("RuntimeError: CUDA error: an illegal memory access" + CUDA_HINTS), 1, "cuda_error", "illegal"),
        (traceback("RuntimeError: CUDA error: invalid device ordinal" + CUDA_HINTS), 1, "gpu_unavailable", "ordinal"),
        (WATCHDOG, 134, "collective_timeout", "NCCL timed out waiting for the other ranks, in ALLREDUCE"),
        (WATCHDOG + torchrun((0, -15), (2, -6)), 1, "collective_timeout", "Rank 2 "),
        (of_rank(0, NCCL + NCCL_SHM) + torchrun((0, 1)), 1, "shared_memory_full", "Rank 0 "),
        (of_rank(0, NCCL + "ncclSystemError: System call failed."), 1, "nccl_error", "ncclSystemError"),
        (of_rank(0, NCCL_PEER) + of_rank(1, CUDA_OOM) + torchrun((1, 1), (0, 1)), 1, "cuda_out_of_memory", "Rank 1 "),
        (of_rank(0, NCCL_PEER) + torchrun((1, -9), (0, 1)), 1, "signal", "Rank 1 (in replica w) was ended by SIGKILL"),
        (of_rank(0, NCCL_PEER) + torchrun((1, 3), (0, 1)), 1, "unknown", "Rank 1 (in replica w) exited with code 3"),
        (of_rank(0, NCCL_PEER) + torchrun((1, -15), (0, 1)), 1, "lost_peer", "Rank 0 "),
        (traceback(MISSING, function="probe") + "Going on\n" + torchrun((1, 1)), 1, "unknown", "Rank 1 "),
        (traceback(MISSING) + "Going on\n" + torchrun((1, -11)), 1, "signal", "SIGSEGV"),
        (traceback(MISSING) + LINK + traceback("KeyError: 1"), 1, "python_exception", "KeyError"),
        (traceback(MISSING), 137, "signal", "SIGKILL"),
        ("t.py:1: UserWarning: CUDA out of memory may occur\n", 1, "unknown", "code 1"),
        (
            "[W101 socket.cpp:1] [c10d] The server socket has failed to bind (Address already in use)\n",
            1,
            "unknown",
            "",
        ),
        ("", 200, "unknown", "code 200"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_the_cause(log, code, cause, words):
    found = diagnosed(log, code)
    assert found.cause == cause and words in found.summary, found.summary


def test_an_assertion_on_the_gpu_is_quoted():
    message = "torch.AcceleratorError: CUDA error: device-side assert triggered" + CUDA_HINTS
    found = diagnosed(KERNEL_ASSERT * 50 + traceback(message))
    assert found.cause == "cuda_assert" and "t < n_classes" in found.evidence[0]


def test_tracebacks_that_ranks_wrote_into_each_other():
    jumbled = traceback("ModuleNotFoundErrorModuleNotFoundError: : No module named 'apex'No module named 'apex'")
    assert "the module apex is not installed" in diagnosed(jumbled + torchrun((0, 1))).summary


def test_a_missing_module_is_futile_only_if_nothing_else_could_explain_it():
    assert diagnosed(traceback(MISSING)).retry == "futile"
    assert diagnosed("WARNING: Retrying (Retry(total=0)) after timeout\n" + traceback(MISSING)).retry == "unlikely"
    recorded = (LastWord(99, None, traceback(MISSING)),)
    assert diagnosed(traceback(MISSING) + "Trying another way\n", last_words=recorded).retry == "unlikely"


def test_sigkill_is_put_down_to_memory_if_the_kernel_killed_just_then(tmp_path):
    (counters := tmp_path / "vmstat").write_text("pgfault 1\noom_kill 4\n")
    kills = KernelKills(counters)
    counters.write_text("pgfault 2\noom_kill 4\n")
    kills.look(now=True)
    assert kills.last_seen_at is None
    counters.write_text("pgfault 3\noom_kill 5\n")
    kills.look(now=True)
    assert kills.last_seen_at is not None
    assert [diagnosed("", 137, kernel_kill_at=at).cause for at in (99, 10)] == ["out_of_memory", "signal"]


def test_a_refusal_keeps_its_sentence_and_junk_beside_it_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINSHED_METRICS_FILE", str(tmp_path / "metrics.jsonl"))
    (path := tmp_path / "last_words.jsonl").write_bytes(b'\xff\n[]\n{"text": 1}\n' + b"[" * 10**5 + b"\n")
    output.refuse("unreachable", "The judge does not answer.")
    words = tuple(LastWord(**word) for word in take_last_words(path, str))
    found = diagnosed("", last_words=words)
    assert (found.cause, found.summary, found.retry) == ("unreachable", "The judge does not answer.", "may_help")
    assert diagnosed("", last_words=(LastWord(0, None, "No.", "made_up"),)).cause == "engine_refused"


def test_a_slow_download_is_heard_from_and_a_stalled_one_is_not(monkeypatch):
    said, now = [], [0]
    monkeypatch.setattr(output, "say", said.append)
    monkeypatch.setattr(output.time, "monotonic", lambda: now[0])
    progress = output.DownloadProgress("model.safetensors", 2**34)
    for now[0], more_bytes in ((5, 2**20), (25, 2**28), (30, 2**20), (90, 0)):
        progress.update(more_bytes)
    assert said == ["Downloading model.safetensors: 2% of 16.0 GiB."]


def test_a_start_that_failed():
    assert failed_start("Cannot pull the image a/b: manifest unknown.").diagnosis.cause == "image_pull_failed"
    waiting = {"name": CONTAINER, "state": {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown"}}}
    pod = {"spec": {"nodeName": "a"}, "status": {"phase": "Pending", "containerStatuses": [waiting]}}
    assert failed_start(trouble(pod, [])[0]).diagnosis.cause == "image_pull_failed"
    assert failed_start("Could not start. The bucket is gone.").diagnosis.cause == "start_failed"


@pytest.mark.parametrize(
    "unit", ["a", " ", "a:", "a.", "1", "Error", "[rank1]: ", "port: 1,", "NCCL", "/dev/shm", "loss "]
)
def test_long_lines_are_cut_before_any_rule_sees_them(unit):
    """Were a pattern to backtrack badly, this would run into the test's time limit."""
    line = unit * (2**20 // len(unit))
    found = diagnosed(f"{line}\n" + traceback(f"ValueError: {line}\n {line}"))
    assert len(found.model_dump_json()) < 10_000


PIECES = (WATCHDOG + traceback(CUDA_OOM) + LINK + of_rank(1, NCCL_PEER) + torchrun((1, -99), (0, 1))).splitlines()


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=10), max_size=20), st.sampled_from([1, 2, 127, 134, 255]))
def test_any_log_has_a_diagnosis_that_can_be_stored(lines, code):
    log = "\n".join(lines)
    found = diagnosed(log, code, last_words=(LastWord(99, 0, log),))
    assert found.cause in CAUSES and "\\u0000" not in json.dumps(found.model_dump())


def test_every_cause_is_in_the_table_and_the_manual():
    engine = "".join(path.read_text() for path in (ROOT / "src/trainshed/engine").glob("*.py"))
    named = re.findall(r'(?:cause ?= ?|refuse\(\s*)"(\w+)"', engine)
    assert {*named, *(rule.cause for rule in RULES + START_RULES)} <= CAUSES.keys()
    rows = re.findall(
        r"^\| `(\w+)` \|.*\| (may help|unlikely|futile) \|$", (ROOT / "docs/troubleshooting.md").read_text(), re.M
    )
    assert dict(rows) == {code: cause.retry.replace("_", " ") for code, cause in CAUSES.items()}
