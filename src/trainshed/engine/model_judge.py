"""A model as the judge. The job loads it after those that it evaluates are gone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import entry
from .batching import Request
from .detection import detect_hardware
from .judge_records import TOO_LONG, Judgment, KeptReplies
from .model_source import Source
from .rubric import Case, Messages, Rubric

_REASON_TOKENS, _GRADE_TOKENS = 512, 8
#: A judge that is asked again is given the beginning of its reply, which helps a small one.
_GRADE_OPENING = "[["


class ModelJudge:
    def __init__(self, config: Mapping[str, Any], rubric: Rubric) -> None:
        self.name: str = config["judge"]["name"]
        self._config, self._rubric = config, rubric

    def check(self) -> None:
        with entry.loading_libraries():
            from .generation import Candidate

        given = self._config["judge"]["source"]
        source = Source.read(given, trust_remote_code=self._config["trust_remote_code"])
        self._model = Candidate(source, given.get("quantization_bit"))
        self._model.fetch_weights()

    def judge(self, cases: Sequence[Case], on_judged: Callable[[int], None]) -> list[Judgment]:
        kept = KeptReplies(Path(self._config["output_dir"], "judge-replies.jsonl"))
        judgments, open_cases = [Judgment() for _ in cases], set(range(len(cases)))

        def question(index: int) -> Messages | None:
            judgment = judgments[index]
            return None if judgment.failures else self._rubric.next_question(cases[index], judgment.replies)

        while questions := {index: asked for index in sorted(open_cases) if (asked := question(index))}:
            for index, reply in self._replies(questions, kept):
                if reply is None:
                    judgments[index].failures.append(TOO_LONG)
                else:
                    judgments[index].replies.append(reply)
                if question(index) is None:
                    open_cases.remove(index)
                on_judged(len(cases) - len(open_cases))
        self._model.unload()
        return judgments

    def _replies(self, questions: Mapping[int, Messages], kept: KeptReplies) -> Iterator[tuple[int, str | None]]:
        """None for a question that leaves no room for a reply."""
        model, requests = self._model, []
        openings = {index: _GRADE_OPENING * (len(messages) > 1) for index, messages in questions.items()}
        for index, messages in questions.items():
            opening_ids = model.chat.tokenizer.encode(openings[index], add_special_tokens=False)
            prompt_ids = model.chat.prompt_ids(messages) + opening_ids
            # Reasons leave room for being asked again.
            room = model.context_tokens - len(prompt_ids)
            limit = _GRADE_TOKENS if opening_ids else max(min(_REASON_TOKENS, room // 2), _GRADE_TOKENS)
            if (reply := kept.get([model.identity, messages])) is not None or room < limit:
                yield index, reply
            else:
                requests.append(Request(index, prompt_ids, limit))
        for finished in model.generate(requests, detect_hardware(self._config["resources"])) if requests else ():
            for index, answer in finished:
                kept.add([model.identity, questions[index]], reply := openings[index] + answer.text)
                yield index, reply
