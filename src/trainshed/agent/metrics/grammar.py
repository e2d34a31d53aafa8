"""What one printed line says about training. Pure functions."""

import re
from dataclasses import dataclass, field

#: A line is a report only if a name in it ends with one of these, or it has nothing but a step and values.
MEASURES = frozenset(
    {"loss", "acc", "accuracy", "ppl", "perplexity", "reward", "f1", "auc", "bleu", "mse", "mae", "rmse", "wer", "iou"}
)
HELD_OUT = frozenset({"val", "valid", "validation", "eval", "evaluation", "test"})

_QUALIFIERS = HELD_OUT | {"train", "training", "avg", "average", "mean", "best", "lm", "learning", "grad", "global"}
_ALSO_MEASURED = MEASURES | {"lr", "rate", "norm", "precision", "recall", "entropy", "kl", "mfu"}
_STEPS = frozenset({"step", "global_step", "iter", "iteration", "it", "batch", "batch_idx", "update", "episode"})
_NOT_METRICS = frozenset({"rank", "local_rank", "gpu", "pid", "worker", "line", "v_num", "eta", "total_flos", "fold"})
_PROSE = frozenset(
    "a an the is are was were be to we i you if when will should must than that this because not no and or".split()  # noqa: SIM905
)
_MAX_OTHER_WORDS = 8

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(
    rf"""(?<![\w./@-])(?:(?P<qualifier>{"|".join(_QUALIFIERS)})[ ])?
    (?P<name>[^\W\d][\w/@]*(?:-[^\W\d][\w/@]*)*)["']?
    (?:[ ]{{0,4}}(?P<sign>[:=])\s*+|[ ]++)(?:tensor\(|np\.float\d\d\(|["'#]|\[(?=[ \d/]+\]))?[ ]*
    (?P<value>\d{{1,3}}(?:,\d{{3}})+(?![\d.])|{_NUMBER})
    (?:[ ]*(?:/|[ ]of[ ])[ ]*(?P<total>\d{{1,3}}(?:,\d{{3}})+|\d+))?
    (?P<unit>[a-z/]{{1,8}})?(?!\w|[.:/-]\d|[ ]?[*+][ ])""",
    re.IGNORECASE | re.VERBOSE,
)
#: A count with no name in front, as in `[640/60000 (1%)]` and `200/ 2983 batches`.
_FRACTION = re.compile(r"\[ *(\d{1,15}) */ *(\d{1,15})[] ]|\b(\d{1,15})/ *(\d{1,15}) (?:batches|steps|iters)")
_NOT_A_REPORT = re.compile(
    r"""\w(?:Error|Exception|Warning)\b|\b(?:Namespace|\w*Arguments|\w*Config)\(|\b(?:WARNING|ERROR)\b|--[a-z]
    |(?i:\b(?:seed|epochs|(?:num|max|n)_(?:epochs|steps|iters|workers)|\w+_(?:dir|path))["']?[ ]?[:=])
    |[:=][ ]?(?:True|False|None|true|false|null)\b""",
    re.VERBOSE,
)
#: MindSpore's `epoch: 1 step: 5, loss is 0.5`, which would pass for a sentence.
_LOSS_IS = re.compile(r"(?<=\d, loss) is (?=\S+$)")
_INDENTED = re.compile(r"(?:\[\w+\]:)?(?:  |\t)")
_WORD = re.compile(r"[^\W\d_]+")
_NAME_PART = re.compile(r"[^\W_]+")
_BAR = re.compile(
    r"""(?:[ \d]{2}\d%\|[^|]*\|[ ](?P<n>[\d.]{1,15}[kMGT]?)/(?P<total>[\d.]{1,15}[kMGT]?)|\b(?P<count>\d{1,15})it)
    [ ]\[[\d:]+(?:<(?P<left>[\d:]{1,12}|\?))?,[ ]+(?P<rate>[^,\]]+)(?:,[ ](?P<postfix>[^\]]*))?\]""",
    re.VERBOSE,
)
_OTHER_WORK = re.compile(
    r"load|fetch|\bmap\b|filter|tokeniz|generat|extract|writing|saving|resolv|convert|process|prepar|cach|encod|"
    r"scan|reading|sanity|valid|\bval\b|eval|test|predict|B/s|s/B|examples|files?\b",
    re.IGNORECASE,
)
_KERAS = re.compile(r" *(\d{1,15})/(\d{1,15}) (?:\[[=>.]+\]|━+|-) .*?- ([a-z_]\w*: .*)")


@dataclass(frozen=True)
class Count:
    number: int
    total: int | None = None


@dataclass
class Report:
    values: dict[str, float] = field(default_factory=dict)
    step: Count | None = None
    epoch: Count | None = None


@dataclass(frozen=True)
class Bar:
    """One drawing of a tqdm bar."""

    report: Report
    step: Count
    seconds_left: int | None
    #: As against a download, the preparing of data, or a validation.
    may_be_training: bool
    is_lightning: bool
    #: What was printed after it, on the same line.
    rest: str


def name_parts(name: str) -> list[str]:
    return _NAME_PART.findall(name.lower())


def is_measure(name: str) -> bool:
    """`val_loss`, `Loss/train` and `acc1` are. `loss_weight` and `loss_scale` are settings."""
    parts = [part for part in name_parts(name) if part not in _QUALIFIERS and part not in ("step", "epoch")]
    parts = [part for part in parts if not part.isdigit()]
    return bool(parts) and (parts[-1] in MEASURES or parts[-1].rstrip("15") in MEASURES)


def read_line(line: str) -> Report | None:
    """None for prose, code and settings. A heading such as `Epoch 2/10` is a report with no values."""
    if _NOT_A_REPORT.search(line):
        return None
    report, others = _read_pairs(_LOSS_IS.sub("=", line))
    if (
        len(others) > _MAX_OTHER_WORDS
        or _PROSE.intersection(others)
        or ("batch_size" in report.values and not report.step)
    ):
        return None
    if any(map(is_measure, report.values)):
        # Alone, a value is as likely to be a line of source code or of a configuration.
        is_alone = len(report.values) == 1 and not (report.step or report.epoch)
        if is_alone and (len(others) > 4 or line.endswith((",", ".")) or _INDENTED.match(line)):
            return None
    elif others or not (report.step or report.epoch):
        return None
    split = next((word for word in others if word in HELD_OUT), None)
    if split and not any(_QUALIFIERS.intersection(name_parts(name)) - {"avg", "average"} for name in report.values):
        report.values = {f"{split}_{name}": value for name, value in report.values.items()}
    return report


def read_bar(line: str) -> Bar | None:
    if (match := _BAR.search(line)) is None:
        return None
    title = line[: match.start()]
    report, _ = _read_pairs(f"{title}, {match['postfix'] or ''}")
    if not any(map(is_measure, report.values)):
        report.values = {}
    number, total = match["n"] or match["count"], match["total"] or "0"
    is_exact = number.isdigit() and total.isdigit()
    left = (match["left"] or "").split(":")
    return Bar(
        report,
        Count(int(number), int(total) or None) if is_exact else Count(0),
        sum(int(part) * 60**power for power, part in enumerate(reversed(left)))
        if all(map(str.isdigit, left))
        else None,
        may_be_training=is_exact and not _OTHER_WORK.search(f"{_PAIR.sub('', title)} {match['rate']}"),
        is_lightning="v_num=" in line,
        rest=line[match.end() :].strip(),
    )


def read_keras(line: str) -> Report | None:
    if (match := _KERAS.match(line)) is None:
        return None
    return Report(_read_pairs(match[3])[0].values, Count(int(match[1]), int(match[2])))


def _read_pairs(line: str) -> tuple[Report, list[str]]:
    """Also returns the words that belong to no pair."""
    report, between, position = Report(), [], 0
    for match in _PAIR.finditer(line):
        qualifier, name, sign, text, total, unit = match.groups()
        name = f"{qualifier}_{name}" if qualifier else name
        name, text = name.lower() if name.istitle() or name[1:].islower() else name, text.replace(",", "")
        is_count = text.isdigit() and len(text) <= 15 and not unit
        count = Count(int(text), int(total.replace(",", "")[:16]) if total else None) if is_count else None
        if (key := name.lower()) in _STEPS or key.removeprefix("train_").removeprefix("training_") in _STEPS:
            report.step = count if key == "global_step" else report.step or count
        elif key.endswith("epoch") and count and set(name_parts(key)) <= _QUALIFIERS | {"epoch"}:
            report.epoch = count
        elif match[2].lower() in _STEPS and qualifier and qualifier.lower() in HELD_OUT:
            pass  # a count of validation batches
        elif not sign and "|" not in line and not _ALSO_MEASURED.intersection(name_parts(name.rstrip("15"))):
            continue
        elif total and is_measure(name) and count and count.total:
            report.values[name] = count.number / count.total
        elif not (unit or total or key in _NOT_METRICS or (sign == ":" and line[match.start() - 1 :][:1] == ":")):
            report.values[name] = float(text)
        if qualifier and match[2].lower() in (*_STEPS, "epoch"):
            between.append(qualifier)
        between.append(line[position : match.start()])
        position = match.end()
    rest = " ".join([*between, line[position:]])
    if report.step is None and report.values and (fraction := _FRACTION.search(rest)):
        report.step = Count(int(fraction[1] or fraction[3]), int(fraction[2] or fraction[4]))
    return report, _WORD.findall(rest.lower())
