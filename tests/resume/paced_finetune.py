"""The engine's fine-tune, which a test can interrupt at a point of its choosing."""

import sys

from pacing import pace_every_trainer
from trainshed_engine import entry
from trainshed_engine.finetune import finetune

pace_every_trainer()
sys.exit(entry.run(finetune))
