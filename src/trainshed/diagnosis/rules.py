"""The table of rules: what a fault says -> its cause, in words. The first rule that matches decides.

A rule sees only a fault that ended the replica, never the whole log. `\\A` holds it to the exception itself, as against
the rest of its message and the exceptions that led to it. Repetitions are bounded: a job writes what it likes.
"""

import re
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Rule:
    cause: str
    pattern: str
    #: A clause. It may name the pattern's groups.
    words: str
    #: Finds a line elsewhere in the log that belongs in the evidence.
    also: str | None = None


_PATH = r"(?P<path>[^\n:]{1,300})"
_MODEL = r"(?P<model>[\w.-]{1,100}(/[\w.-]{1,100})?)"
#: As a shell or a program begins its complaint: `bash: line 1: `.
_PROGRAM = r"\A[^\s:]{1,300}: ((line )?\d{1,9}: )?"

RULES = (
    Rule(
        "missing_module",
        r"\A(ModuleNotFoundError|ImportError|[^\s:]{0,300}python[\d.]{0,9}:)"
        r".{0,60}?No module named '?(?P<name>[\w.]{1,200})",
        "the module {name} is not installed",
    ),
    Rule("syntax_error", r"\A(Syntax|Indentation|Tab)Error.{0,30}?: (?P<what>.{1,200})", "a syntax error ({what})"),
    Rule(
        "syntax_error",
        r"\A[^\s:]{1,300}: (-c: )?(line )?\d{1,9}: (?P<what>([sS]yntax error[ :](near|unexp)|unexpected EOF).{0,200})",
        "the shell found a {what}",
    ),
    Rule(
        "cuda_out_of_memory",
        r"CUDA out of memory\. Tried to allocate (?P<size>[\d.]{1,12} \w{1,5})",
        "the GPU ran out of memory, asked for {size} more",
    ),
    Rule(
        "cuda_out_of_memory",
        r"CUDA out of memory|CUDA (error:|failure( 2)?) '?out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED"
        r"|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating tensor.{0,300}GPU|RESOURCE_EXHAUSTED: Out of memory while",
        "the GPU ran out of memory",
    ),
    Rule(
        "cuda_assert",
        r"device-side assert triggered",
        "an assertion failed on the GPU",
        also=r"thread: \[[\d,]{1,20}\] Assertion `",
    ),
    Rule(
        "gpu_unavailable",
        r"(?P<what>No CUDA GPUs are available|Torch not compiled with CUDA enabled|Found no NVIDIA driver"
        r"|invalid device ordinal|NVIDIA driver on your system is too old|no kernel image is available"
        r"|CUDA driver version is insufficient|no GPUs found|Duplicate GPU detected)",
        "it cannot use the GPU that it wants ({what})",
    ),
    Rule(
        "shared_memory_full",
        r"out of shared memory|insufficient shared memory|Error while creating shared memory segment"
        r"|unable to (write to|allocate shared memory\(shm\) for) file </torch_"
        r"|No space left on device.{0,300}/dev/shm|/dev/shm.{0,200}No space left",
        "it ran out of shared memory, in /dev/shm",
    ),
    Rule(
        "disk_full",
        r"(No space left on device|Disk quota exceeded): '(?P<path>[^\n']{1,300})'",
        "the disk is full, at {path}",
    ),
    Rule("disk_full", r"[Nn]o space left on device|Disk quota exceeded", "the disk is full"),
    Rule(
        "disk_full",
        r"PytorchStreamWriter failed writing file|inline_container\.cc:\d{1,5}\] \. unexpected pos",
        "torch.save could not write, most likely because the disk is full",
    ),
    Rule(
        "out_of_memory",
        r"\A[\w.]{0,100}MemoryError\b(?!: (CUDA|HIP|XPU))|DefaultCPUAllocator: (can't allocate|not enough) memory"
        r"|Cannot allocate memory|std::bad_alloc",
        "it ran out of memory",
    ),
    Rule(
        "out_of_memory",
        r"DataLoader worker \(pid \d{1,9}\) is killed by signal: Killed",
        "a data loader's worker was killed, most likely for want of memory",
    ),
    Rule(
        "collective_timeout",
        r"Watchdog caught collective operation timeout: WorkNCCL\(.{0,100}?OpType=(?P<call>\w{1,40})",
        "NCCL timed out waiting for the other ranks, in {call}",
    ),
    Rule(
        "collective_timeout",
        r"Timed out waiting (?P<ms>\d{1,12})ms for (recv|send) operation",
        "gloo timed out after {ms} ms of waiting for the other ranks",
    ),
    Rule(
        "collective_timeout",
        r"failed to pass monitoredBarrier|Application timeout caused pair closure|NCCL.{0,100}timeout",
        "it timed out waiting for the other ranks",
    ),
    Rule(
        "port_in_use",
        r"port: (?P<port>\d{1,5}),.{0,200}(EADDRINUSE|ddress already in use)",
        "the port {port} is already in use",
    ),
    Rule("port_in_use", r"EADDRINUSE|[Aa]ddress already in use", "a port is already in use"),
    Rule(
        "rendezvous_timeout",
        r"Timed out after \d{1,9} seconds waiting for clients|client socket has timed out|RendezvousTimeoutError"
        r"|DistStoreError: (wait timeout|Socket Timeout)|Timed out initializing process group",
        "the other ranks did not join in time",
    ),
    Rule(
        "lost_peer",
        r"gloo.{0,200}Connection (reset|closed) by|remote process exited|lost the connection to replica"
        r"|Collective ops is aborted|RendezvousConnectionError|DistNetworkError: (Failed to recv|Broken pipe)",
        "it lost its connection to another rank",
    ),
    Rule("nccl_error", r"\b(?P<kind>nccl[A-Z]\w{1,40}(Error|Usage|Argument))\b", "NCCL failed with {kind}"),
    Rule("cuda_error", r"CUDA error: (?P<what>.{1,200})", "CUDA failed ({what})"),
    Rule(
        "model_gated",
        r"(gated repo\.\nMake sure to have access to it at \w{1,9}://[^/\s]{1,100}/|Access to model )"
        rf"{_MODEL}(\.\n| is)",
        "the model {model} is gated",
    ),
    Rule("model_gated", r"GatedRepoError|trying to access a gated repo", "the model is gated"),
    Rule(
        "model_not_found",
        rf"Error: {_MODEL} is not a local folder and is not a valid model identifier",
        "the model {model} was not found, or is private",
    ),
    Rule("model_not_found", r"RepositoryNotFoundError", "the hub has no such repository, or it is private"),
    Rule(
        "unreachable",
        r"We couldn't connect to '(?P<address>[^'\s]{1,200})'",
        "{address} cannot be reached, and the model is not in the cache",
    ),
    Rule(
        "nan_loss",
        r"returned nan values in its|(?i:\b(nan|non-finite|infinite) (\w{1,20} )?(loss|gradient))|is non-finite, so it"
        r"|(?i:\bloss (is|became|was|=) (nan|inf|not finite)\b)|Current loss scale already at minimum",
        "the loss or its gradients are no longer finite",
    ),
    Rule(
        "bad_arguments",
        r"\A([^\n:]{1,300}: error|Error): (?P<what>(unrecognized arguments|the following arguments are required"
        r"|argument |ambiguous option|No such option|Missing option).{0,200})",
        "the script refuses its arguments ({what})",
    ),
    Rule(
        "bad_arguments",
        r"\AValueError: Some specified arguments are not used by the HfArgumentParser: (?P<what>.{1,200})",
        "the script does not know the arguments {what}",
    ),
    Rule(
        "missing_command",
        r"\A(mpirun|mpiexec|prterun) was unable to (find the specified executable|launch the specified application)",
        "mpirun cannot find or run the program that it was given",
    ),
    Rule(
        "missing_command",
        rf"{_PROGRAM}{_PATH}: (cannot execute: required file not found|[^\n:]{{1,300}}: bad interpreter)",
        "the interpreter on the #! line of {path} was not found, or that line ends as on Windows",
    ),
    Rule(
        "missing_file",
        r"(\A\w{1,40}Error|while loading shared libraries): (?P<path>[^\s:]{1,300}): cannot open shared object file",
        "the library {path} is missing",
    ),
    Rule("missing_command", rf"{_PROGRAM}(exec: )?{_PATH}: (command )?not found$", "the command {path} was not found"),
    Rule(
        "missing_file",
        r"\A[^\s:]{1,300}: can't open file '(?P<path>[^\n']{1,300})': \[Errno 2\]",
        "the script {path} does not exist",
    ),
    Rule(
        "missing_file",
        r"\AFileNotFoundError.{0,60}?No such file or directory: (?P<path>.{1,300})",
        "there is no file {path}",
    ),
    Rule("missing_file", r"\AFileNotFoundError: (?P<what>.{1,300})", "a file is missing ({what})"),
    Rule("missing_file", rf"{_PROGRAM}(cd: )?{_PATH}: No such file or directory$", "a file is missing ({path})"),
    Rule(
        "permission_denied",
        r"\A[\w.]{0,100}Error: \[Errno \d{1,3}\] "
        r"(?P<why>Permission denied|Read-only file system|Operation not permitted): (?P<path>.{1,300})",
        "it may not use {path} ({why})",
    ),
    Rule(
        "permission_denied",
        rf"{_PROGRAM}{_PATH}: (\[Errno 13\] )?(?P<why>Permission denied|Read-only file system)$",
        "it was refused ({path}: {why})",
    ),
)

#: For a replica whose command never ran. The platform's own sentence is then the summary.
START_RULES = (
    Rule("disk_full", r"[Nn]o space left on device|Disk quota exceeded", ""),
    Rule(
        "image_pull_failed", r"Cannot pull the image|Cannot load the image's archive|The image could not be pulled", ""
    ),
    Rule("missing_command", r"Command not found: |The image has no bash", ""),
    Rule("permission_denied", r"is not executable|Permission denied", ""),
)

_compiled = cache(re.compile)


def find_rule(text: str, rules: tuple[Rule, ...] = RULES) -> tuple[Rule, str] | None:
    """The rule, and its words for this text."""
    for rule in rules:
        if found := _compiled(rule.pattern).search(text):
            return rule, rule.words.format(**found.groupdict())
    return None
