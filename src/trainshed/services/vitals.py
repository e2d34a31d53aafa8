"""What the server's threads have last found out about it. Each value has one writer."""

import time
from dataclasses import dataclass, field


@dataclass
class Vitals:
    #: Times are monotonic.
    database_checked_at: float = field(default_factory=time.monotonic)
    database_problem: str | None = None
    #: None between the controller's passes.
    pass_began_at: float | None = None
    controller_problem: str | None = "The controller is not running."
    passes: int = 0
    failed_passes: int = 0
    pass_seconds: float = 0.0
