"""What is left of each queue's quota during a pass. A quota spans all pools."""

from trainshed.scheduler.amounts import NOTHING, Amount, held_by, quota_of
from trainshed.scheduler.keeping import keep_quota
from trainshed.scheduler.model import Cluster


class Quotas:
    def __init__(self, cluster: Cluster) -> None:
        self._now = {name: quota_of(queue) for name, queue in cluster.queues.items()}
        self._soon = dict(self._now)
        self._kept: dict[str, Amount] = {}
        for holder in cluster.holders:
            queue = holder.request.queue
            if queue in self._now:
                amount = held_by(holder.placement)
                self._now[queue] = self._now[queue].minus(amount)
                if not holder.stopping:
                    self.promise(queue, amount)

    def now(self, queue: str) -> Amount:
        return self._now[queue].capped(self.soon(queue))

    def soon(self, queue: str) -> Amount:
        """Once the stopping jobs have gone."""
        return self._soon[queue].minus(self._kept.get(queue, NOTHING))

    def start(self, queue: str, amount: Amount) -> None:
        self._now[queue] = self._now[queue].minus(amount)
        self.promise(queue, amount)

    def promise(self, queue: str, amount: Amount) -> None:
        self._soon[queue] = self._soon[queue].minus(amount)

    def evict(self, queue: str, amount: Amount) -> None:
        if queue in self._soon:
            self._soon[queue] = self._soon[queue].plus(amount)

    def keep(self, queue: str, need: Amount) -> None:
        self._kept[queue] = self._kept.get(queue, NOTHING).plus(keep_quota(need, self.soon(queue)))

    def drop_keeps(self) -> None:
        self._kept.clear()
