"""Event files from real writers."""

import math

from tensorboard.summary import Writer
from tensorboardX import SummaryWriter


def write_simple(folder, note="some text", **series):
    """Scalars as `simple_value`, at steps from 1, among records of other kinds."""
    with SummaryWriter(str(folder)) as writer:
        writer.add_text("note", note)
        writer.add_histogram("weights", [1.0, 2.0, math.pi])
        for name, values in series.items():
            for step, value in enumerate(values, 1):
                writer.add_scalar(name, value, step)
    return max(folder.iterdir())


def write_tensors(folder, first_step=1, **series):
    """Scalars as tensors."""
    writer = Writer(str(folder))
    for name, values in series.items():
        for step, value in enumerate(values, first_step):
            writer.add_scalar(name, value, step)
    writer.close()
    return max(folder.iterdir())
