"""`client.judges`."""

from trainshed.client.connection import Connection
from trainshed.client.resources import Catalog
from trainshed.spec.judge import Judge, JudgeTrial


class Judges(Catalog[Judge]):
    """Their settings are those of `trainshed.spec.judge.JudgeSpec`."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, "/judges", Judge)

    def test(self, name: str) -> JudgeTrial:
        """Has the judge grade one answer. Raises Unavailable if it cannot be reached."""
        return self._connection.call_once(JudgeTrial, "POST", f"{self._path_of(name)}/test", patience_seconds=None)
