"""Turns a count that may start again with each epoch into a step of the whole run."""

from typing import NamedTuple

from trainshed.agent.metrics.grammar import Count

_MAX_EPOCHS_REMEMBERED = 8


class Landmark(NamedTuple):
    """Where a count stood when an attempt ended."""

    epoch: int
    offset: int
    number: int
    epoch_length: int
    starts_again: bool | None
    is_from_zero: bool


class Steps:
    def __init__(
        self, *, is_bar: bool = False, first_epoch: int | None = None, earlier: Landmark | None = None
    ) -> None:
        """With `first_epoch`, the count is known to start again with each epoch, and epochs to count from that."""
        self._is_bar, self._first_epoch = is_bar, first_epoch
        #: None until a second epoch has shown it.
        self._starts_again = None if first_epoch is None else True
        #: The steps before each recent epoch. Ranks that print to one log are not always in the same one.
        self._offsets: dict[int | None, int] = {}
        self._epoch: int | None = None
        self._last = Count(0)
        self._is_from_zero = False
        self._earlier = earlier
        self._length = earlier.epoch_length if earlier and earlier.starts_again else 0

    @property
    def landmark(self) -> Landmark | None:
        if self._epoch is None:
            return self._earlier
        length = self._last.total or self._length or self._last.number + self._is_from_zero
        offset = self._offsets[self._epoch]
        return Landmark(self._epoch, offset, self._last.number, length, self._starts_again, self._is_from_zero)

    def place(self, count: Count, epoch: Count | None) -> Count:
        """The step, and the run's total where that can be known."""
        number = epoch.number if epoch else self._epoch
        if number not in self._offsets:
            self._offsets[number] = self._offset_of_new(count, number)
            self._epoch, self._last = number, count
            if len(self._offsets) > _MAX_EPOCHS_REMEMBERED:
                del self._offsets[next(iter(self._offsets))]
        elif self._is_bar and epoch is None and count.number < self._last.number:
            self._starts_again = True
            self._offsets[number] += self._last.total or self._last.number
            self._last = count
        elif number == self._epoch and count.number >= self._last.number:
            self._last = count
        self._is_from_zero |= count.number == 0 and not self._is_bar
        return Count(self._offsets[number] + count.number, self._total(count, epoch))

    def _offset_of_new(self, count: Count, epoch: int | None) -> int:
        if self._first_epoch is not None and epoch is not None and count.total:
            return (epoch - self._first_epoch) * count.total
        if self._epoch is None:
            return 0 if self._earlier is None or epoch is None else self._offset_of_resumed(self._earlier, count, epoch)
        # A bar over the epochs themselves is given its new title before it moves on.
        stands_still = self._is_bar and count.number == self._last.number != count.total and not self._starts_again
        self._starts_again = count.number <= self._last.number and not stands_still
        self._length = self._last.total or self._last.number + self._is_from_zero
        return self._offsets[self._epoch] + (self._length if self._starts_again else 0)

    def _offset_of_resumed(self, earlier: Landmark, count: Count, epoch: int) -> int:
        self._starts_again = earlier.starts_again
        if self._starts_again is None and epoch > earlier.epoch:
            self._starts_again = count.number <= earlier.number
        self._is_from_zero = earlier.is_from_zero
        return max(earlier.offset + (epoch - earlier.epoch) * earlier.epoch_length * bool(self._starts_again), 0)

    def _total(self, count: Count, epoch: Count | None) -> int | None:
        if count.total is None or self._starts_again is False:
            return count.total
        if epoch is not None and epoch.total:
            return count.total if epoch.total == count.total and not self._starts_again else count.total * epoch.total
        # The end of one epoch, among an unknown number, is not the end of the run.
        return None if self._starts_again or (self._is_bar and epoch is not None) else count.total
