"""What the user should know about an import that succeeded."""

_ITEMS_PER_NOTE = 20


class Notes:
    """Findings grouped under headings, in bounded memory however many there are."""

    def __init__(self) -> None:
        self._items: dict[str, list[str]] = {}

    def add(self, heading: str, item: str) -> None:
        items = self._items.setdefault(heading, [])
        if len(items) <= _ITEMS_PER_NOTE and item not in items:
            items.append(item if len(items) < _ITEMS_PER_NOTE else "and more")

    def sentences(self) -> tuple[str, ...]:
        return tuple(f"{heading}: {', '.join(items)}." for heading, items in self._items.items())
