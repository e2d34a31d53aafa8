from trainshed.backends.protocol import Ending, Observation, Phase
from trainshed.diagnosis.outcome import natural_outcome


def diagnosed(log, code=1, **facts):
    """Of a job with one replica."""
    replica = Observation("w", Phase.GONE, started_at=0, ending=Ending.EXITED, ended_at=100, exit_code=code, **facts)
    return natural_outcome([replica], lambda _: log, 100).diagnosis


def traceback(message, prefix="", function="<module>"):
    lines = ["Traceback (most recent call last):", f'  File "/code/t.py", line 9, in {function}', "    step()"]
    return "".join(f"{prefix}{line}\n" for line in [*lines, *message.split("\n")])
