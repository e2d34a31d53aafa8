"""A job's logs, a bounded page at a time: the live end, any line, or the lines that hold some text."""

import re
from functools import partial

from trainshed.client.client import Client
from trainshed.console.kit.basics import button, cluster, element, empty
from trainshed.console.kit.tabs import query_search, query_select
from trainshed.console.kit.transfers import download
from trainshed.console.kit.values import put
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.logs import LogFile, LogPreview

_REFRESH_SECONDS = 1.0
_PAGE_LINES = 300
_LINES_BEFORE_A_MATCH = 10
#: Colours, movements of the cursor, and window titles.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[@-~])|[\x00-\x08\x0b-\x1f\x7f]")


class LogsTab:
    """In the address, `line` is where the page or the search begins, and `mark` is a line to point out."""

    def __init__(self, followed: Followed) -> None:
        self._followed, self._visit, self._query = followed, followed.visit, followed.visit.query
        self._names: list[str] | None = None
        self._page: LogPreview | None = None
        self._turn = 0
        with cluster() as self._tools:
            self._chooser = element("div", "contents")
            query_search(self._visit, "find", "Search this log", resets=("line", "mark"))
            with cluster().classes("push-right"):
                button("Download", self._download, symbol="download")
                button("Download all", self._download_all, symbol="folder_zip")
        self._tools.set_visibility(False)
        reload = followed.keep_loading(self._load, _REFRESH_SECONDS)
        self._nothing = element("div", "contents")
        self._view = element("shed-log").on("turn", lambda event: self._turn_page(event.args))
        self._view.on("open", lambda event: self._open_line(event.args)).set_visibility(False)
        self._query.watch(["file", "find", "line", "mark"], reload)

    async def _load(self) -> None:
        asked = [self._query.get(name) for name in ("file", "find", "line", "mark")]
        find, start = self._query.get("find"), self._number("line")
        if find and self._view.props.get("asked") == asked:  # a search is made once
            return
        turn = self._turn = self._turn + 1
        files = await self._visit.call(lambda client: client.logs.list(self._followed.id).items)
        if self._view.is_deleted or not (name := self._offer(files)):
            return

        def read(client: Client, start: int | None, lines: int) -> LogPreview:
            if find:
                return client.logs.search(self._followed.id, find, name, lines=lines, start=start or 1)
            return client.logs.preview(self._followed.id, name, lines=lines, start=start)

        page = await self._visit.call(partial(read, start=start, lines=_PAGE_LINES))
        while turn == self._turn and not self._view.is_deleted:
            goes_on = bool(find) and page.next_line is not None and len(page.lines) < _PAGE_LINES
            self._show(page, asked, is_searching=goes_on)
            if not goes_on:
                return
            more = await self._visit.call(partial(read, start=page.next_line, lines=_PAGE_LINES - len(page.lines)))
            page.lines, page.numbers, page.next_line = (
                page.lines + more.lines,
                page.numbers + more.numbers,
                more.next_line,
            )

    def _offer(self, files: list[LogFile]) -> str | None:
        """Returns the chosen one. The first is the output of the replica that failed, or else of the first."""
        failed = self._followed.job.failed_replica
        files.sort(key=lambda file: (-file.attempt, file.replica != failed, not file.name.endswith("model.log")))
        if (names := [file.name for file in files]) != self._names:
            self._names = names
            self._tools.set_visibility(bool(files))
            self._view.set_visibility(bool(files))
            with self._nothing.clear():
                if not files:
                    empty("No logs", "A job has logs once it has started.", symbol="article")
            with self._chooser.clear(), element("div", "contents"):
                if files:
                    labels = {file.name: _label(file, files[0].attempt > 1) for file in files}
                    query_select(self._visit, "file", "Log", labels, resets=("line", "mark"))
        return self._query.get("file") if self._query.get("file") in names else next(iter(names), None)

    def _show(self, page: LogPreview, asked: list[str], *, is_searching: bool) -> None:
        self._page = page
        put(
            self._view,
            asked=asked,
            page={
                "lines": [
                    [number, _ESCAPES.sub("", line)] for number, line in zip(page.numbers, page.lines, strict=True)
                ],
                "first": page.first_line,
                "next": page.next_line,
                "total": page.total_lines,
            },
            find=self._query.get("find"),
            searching=is_searching,
            mark=self._number("mark"),
            following=self._number("line") is None and not self._query.get("find"),
            live=not self._followed.job.ended,
        )

    def _turn_page(self, where: str) -> None:
        if (page := self._page) is not None:
            earlier = page.first_line - _PAGE_LINES
            lines = {"start": 1, "earlier": max(earlier, 1), "later": page.next_line, "end": None}
            self._query.change({"line": lines.get(where), "mark": None})

    def _open_line(self, number: int) -> None:
        self._query.change({"find": None, "line": max(number - _LINES_BEFORE_A_MATCH, 1), "mark": number})

    def _number(self, name: str) -> int | None:
        given = self._query.get(name)
        return max(int(given), 1) if given.isdecimal() and len(given) < 16 else None

    async def _download(self) -> None:
        if (page := self._page) is not None:
            name = f"{self._followed.id}-{page.name.replace('/', '-')}"
            await download(self._visit, name, lambda client: client.logs.raw(self._followed.id, page.name))

    async def _download_all(self) -> None:
        job_id = self._followed.id
        await download(self._visit, f"{job_id}-logs.tar.gz", lambda client: client.logs.archive(job_id))


def _label(file: LogFile, with_attempt: bool) -> str:
    return f"attempt {file.attempt} · " * with_attempt + f"{file.replica} · {file.name.rpartition('/')[2]}"
