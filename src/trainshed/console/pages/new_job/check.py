"""The check beside a form. A result belongs to the very settings that were checked, and counts for no others."""

from collections.abc import Callable

from trainshed.console.job_fields.settings import Settings, as_mapping
from trainshed.console.kit.basics import button, card, element, loading, notice, text
from trainshed.console.kit.values import Badge, Shown
from trainshed.console.pages.new_job.editor import Editor
from trainshed.console.pages.new_job.findings import show_findings
from trainshed.console.pages.new_job.settling import when_settled
from trainshed.spec.errors import InvalidInput, TrainshedError
from trainshed.spec.replies import JobCheck

_SLOW = (
    "The full check reads the dataset with the model's tokenizer, to tell the steps, the memory and what is cut off. "
    "It can take a minute, so it runs only when you ask."
)


class Check:
    """The spec's own rules are tried whenever typing pauses. So is the server's check, unless that is slow.

    Without `asks_server`, as for an algorithm, `parse` is all there is.
    """

    def __init__(self, editor: Editor, parse: Callable[[Settings], object], *, asks_server: bool) -> None:
        self._editor, self._parse, self._asks_server = editor, parse, asks_server
        self._is_slow = asks_server and editor.kind == "finetune"
        #: What the body shows was found of the form in this state.
        self._shown_for: str | None = None
        self._last: tuple[str, JobCheck] | None = None
        self._running_for: str | None = None
        self._found = Badge("Not checked")
        with card("Check", actions=self._draw_status):
            self._body = element("div", "stack", data_check="")
            if asks_server:
                button("Run the check" if self._is_slow else "Check again", lambda: self._run(insist=True))
        editor.follow(self._show_status)
        when_settled(editor, self._state, self._settle)

    def require_valid(self) -> None:
        for error in self._editor.unwritten.values():
            raise error
        self._parse(self._editor.whole)

    def refuse(self, error: TrainshedError, *, insist: bool = True) -> None:
        editor = self._editor
        editor.mark(error, insist=insist)
        lacks_subject = (
            error.field == "model" and not editor.whole.get("model") and not editor.whole.get("finetune_job")
        )
        is_lack = not insist and (lacks_subject or all("is required" in line for line in error.message.split("\n")))
        with self._body.clear():
            if error.code == "would_get_secrets" and editor.template is not None:
                self._offer_secrets()
            else:
                notice(error.message, "neutral" if is_lack else "bad", is_prose=True)
        self._conclude(Badge("Incomplete") if is_lack else Badge("Refused", "bad"))

    def _state(self) -> str:
        return repr((self._editor.job, self._editor.unwritten))

    def _draw_status(self) -> None:
        with element("div", role="status", aria_label="Result of the check"):
            self._status = Shown(self._found)

    def _show_status(self) -> None:
        is_current = self._shown_for == self._state()
        if self._running_for == self._state():
            self._status.set(Badge("Checking", "info"))
        else:
            self._status.set(self._found if is_current or self._shown_for is None else Badge("Out of date", "warn"))
        self._body.classes(replace="stack" if is_current else "stack stale")

    def _conclude(self, found: Badge) -> None:
        self._found, self._shown_for = found, self._state()
        self._show_status()

    async def _settle(self, state: str) -> None:
        if state == self._shown_for:
            return
        if self._asks_server and not self._is_slow:
            await self._run(insist=False)
        elif self._is_valid(insist=False):
            if self._last is not None and self._last[0] == state:
                self._accept(self._last[1])
            elif self._running_for != state:
                self._show_unchecked()

    def _is_valid(self, *, insist: bool) -> bool:
        try:
            self.require_valid()
        except InvalidInput as error:
            self.refuse(error, insist=insist)
            return False
        return True

    def _show_unchecked(self) -> None:
        self._editor.clear_errors()
        with self._body.clear():
            if not self._asks_server:
                text("The settings are well formed. Each job is checked in full when it is made.", "muted")
                self._conclude(Badge("Valid", "good"))
            elif self._last is None:
                text(_SLOW, "muted")
                self._conclude(Badge("Not checked"))
            else:
                text("The job has changed since it was checked.", "muted")
                self._conclude(Badge("Out of date", "warn"))

    async def _run(self, *, insist: bool) -> None:
        state, job = self._state(), self._editor.job
        if not self._is_valid(insist=insist) or self._running_for == state:
            return
        self._running_for = state
        if self._is_slow:
            self._shown_for = ""
            with self._body.clear():
                loading()
        self._show_status()
        try:
            result = await self._editor.visit.call(lambda client: client.jobs.check(job))
        except TrainshedError as error:
            self._stop_running(state)
            if state == self._state():
                self.refuse(error, insist=insist)
            return
        self._stop_running(state)
        self._last = (state, result)
        if state == self._state():
            self._accept(result)

    def _stop_running(self, state: str) -> None:
        if self._running_for == state:
            self._running_for = None

    def _accept(self, result: JobCheck) -> None:
        self._editor.clear_errors()
        with self._body.clear():
            show_findings(result)
        self._conclude(Badge("Ready", "good"))

    def _offer_secrets(self) -> None:
        """The server wants each secret of someone else's algorithm named by whoever submits the job."""
        editor = self._editor
        asked = {key: editor.whole[key] for key in ("secrets", "registry_secret") if editor.whole.get(key)}
        names = [*as_mapping(asked.get("secrets")).values(), *filter(None, [asked.get("registry_secret")])]
        message = (
            f"This algorithm is someone else's, and its code would get your secrets: {', '.join(map(str, names))}."
        )
        named = {
            key: {**as_mapping(editor.job.get(key)), **v} if isinstance(v, dict) else v for key, v in asked.items()
        }
        with notice(f"{message} Give them, or remove them from the form.", "warn"):
            button("Give these secrets", lambda: editor.load(editor.job | named))
