"""Prints figures as they come, each row with whether it meets its target."""


class Table:
    def __init__(self, title_width):
        self._title_width, self._misses = title_width, 0

    def heading(self, title, *columns):
        print(f"\n{title:<{self._title_width}}" + "".join(f"{column:>11}" for column in columns))

    def row(self, title, *figures, is_met=None):
        self._misses += is_met is False
        verdict = {True: "  met", False: "  MISSED", None: ""}[is_met]
        print(f"{title:<{self._title_width}}" + "".join(f"{figure:11.2f}" for figure in figures) + verdict, flush=True)

    def conclude(self, targets):
        """Returns the exit code."""
        print(f"\nTargets: {targets}. Missed: {self._misses or 'none'}.")
        return 1 if self._misses else 0
