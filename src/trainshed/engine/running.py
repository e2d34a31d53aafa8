"""Puts an evaluation's samples to its models, and keeps what they make of them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any

from .batching import Request
from .chat_format import Exchange
from .detection import detect_hardware
from .errors import UnsuitableDataset
from .generation import Candidate, room_to_match
from .hardware import Hardware
from .kept_results import KeptResults, key_of
from .model_source import Source
from .output import count, record_metrics, say
from .scoring import Answer, Reading, Role, Sample

#: For free text. The same for every sample, so that no answer is cut to the length of its reference.
_USUAL_NEW_TOKENS = 512
_SECONDS_BETWEEN_REPORTS = 1


def run_models(
    config: Mapping[str, Any], samples: Sequence[Sample], needs: frozenset[str], kept: KeptResults
) -> dict[str, Any]:
    """Fills in the samples' answers and readings, and returns the report's `decoding`. Bad input is found first."""
    candidates = _candidates(config)
    works = [_Work(role, candidate, samples, needs) for role, candidate in candidates.items()]
    limit = config["max_new_tokens"] or _new_tokens(max(work.longest_reference for work in works), needs)
    for work in works:
        work.plan(limit)
    hardware = detect_hardware(config["resources"])
    progress = _Progress(sum(len(work.requests) + len(work.exchanges) for work in works))
    for work in works:
        work.run(hardware, kept, progress.advance)
    generates = bool(needs & {"answers", "exact_answers"})
    return {"device": hardware.description, "max_new_tokens": limit if generates else None}


def _candidates(config: Mapping[str, Any]) -> dict[Role, Candidate]:
    def candidate(given: Mapping[str, Any], bits: int | None, tuned: Candidate | None = None) -> Candidate:
        source = Source.read(given, trust_remote_code=config["trust_remote_code"])
        return Candidate(source, bits, tuned, is_reward=given.get("is_reward", False))

    model, baseline = candidate(config["model"], config["quantization_bit"]), config["baseline"]
    if not baseline:
        return {"model": model}
    if config["baseline_is_start"]:
        return {"model": model, "baseline": candidate(baseline, config["quantization_bit"], model)}
    return {"model": model, "baseline": candidate(baseline, baseline.get("quantization_bit"))}


def _new_tokens(longest_reference: int, needs: frozenset[str]) -> int:
    """An answer that must equal a reference is wrong once it is longer than all, so there is no need to go on."""
    return max(room_to_match(longest_reference), _USUAL_NEW_TOKENS if "answers" in needs else 0)


class _Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._reported_at = total, 0, 0.0

    def advance(self, more: int) -> None:
        self._done += more
        if more and (self._done == self._total or time.monotonic() > self._reported_at + _SECONDS_BETWEEN_REPORTS):
            self._reported_at = time.monotonic()
            record_metrics({"step": self._done, "total_steps": self._total})


class _Work:
    """All that one model is asked."""

    def __init__(self, role: Role, candidate: Candidate, samples: Sequence[Sample], needs: frozenset[str]) -> None:
        self._role, self._candidate, self._samples, self._needs = role, candidate, samples, needs
        self.requests: list[Request] = []
        self.exchanges: list[Exchange] = []
        #: For each exchange: the list that its reading belongs in, and its place there.
        self._places: list[tuple[list[Reading | None], int]] = []
        self._referenced = [self._encode_references(sample) for sample in samples]
        self.longest_reference = max((len(answer) for each in self._referenced for _, answer in each), default=0)

    def plan(self, limit: int) -> None:
        for index, (sample, referenced) in enumerate(zip(self._samples, self._referenced, strict=True)):
            if self._needs & {"answers", "exact_answers"}:
                self._plan_answer(index, sample, referenced, limit)
            if "likelihoods" in self._needs:
                self._plan_readings(sample, "reference", referenced)
            if "pairs" in self._needs:
                pairs = [row.dialogues("dpo") for row in sample.rows]
                for side, rows in zip(("chosen", "rejected"), zip(*pairs, strict=True), strict=True):
                    self._plan_readings(sample, side, [self._candidate.exchange(row) for row in rows])
        if not self.requests and not self.exchanges:
            raise UnsuitableDataset(
                f"No sample fits the {self._role}'s context of {count(self._candidate.context_tokens, 'token')}. "
                "Shorten the rows, or choose a model with a longer context."
            )
        self._candidate.fetch_weights()

    def run(self, hardware: Hardware, kept: KeptResults, advance: Callable[[int], None]) -> None:
        candidate, who = self._candidate, [self._role, *self._candidate.identity]
        asked = {each.index: key_of(who, each.prompt_ids, each.max_new_tokens) for each in self.requests}
        given = [key_of(who, *exchange) for exchange in self.exchanges]
        requests = [request for request in self.requests if asked[request.index] not in kept.found]
        unread = [index for index, key in enumerate(given) if key not in kept.found]
        if earlier := len(asked) + len(given) - len(requests) - len(unread):
            say(f"An earlier attempt got {earlier:,} of the {self._role}'s {len(asked) + len(given):,} results.")
            advance(earlier)

        def keep(batches: Iterator[list[tuple[int, Any]]], key: Callable[[int], str]) -> None:
            for batch in filter(None, batches):
                kept.add({key(index): astuple(result) for index, result in batch})
                advance(len(batch))

        if requests or unread:
            say(f"Running the {self._role}, {candidate.name}, on {hardware.description}.")
        if requests:
            keep(candidate.generate(requests, hardware), asked.__getitem__)
        if unread:
            keep(candidate.read([self.exchanges[index] for index in unread], hardware), lambda at: given[unread[at]])
        candidate.unload()
        for index, key in asked.items():
            self._samples[index].answers[self._role] = Answer(*kept.found[key])
        for (readings, place), key in zip(self._places, given, strict=True):
            readings[place] = Reading(*kept.found[key])

    def _encode_references(self, sample: Sample) -> list[Exchange]:
        rows = [answered for row in sample.rows if (answered := row.with_right_answer())]
        references = list(dict.fromkeys(self._candidate.chat.reference(row) for row in rows))
        if self._role == "model":
            sample.references = references
        elif references != sample.references:
            sample.baseline_references = references
        return [self._candidate.exchange(row) for row in rows]

    def _plan_answer(self, index: int, sample: Sample, referenced: Sequence[Exchange], limit: int) -> None:
        prompt, _ = referenced[0] if referenced else self._candidate.exchange(sample.rows[0].dialogues("ppo")[0])
        room = self._candidate.context_tokens - len(prompt)
        if room < min((len(answer) for _, answer in referenced), default=1):
            sample.answers[self._role] = Answer("", "too_long")
        else:
            self.requests.append(Request(index, prompt, min(room, limit)))

    def _plan_readings(self, sample: Sample, side: str, exchanges: Sequence[Exchange]) -> None:
        readings: list[Reading | None] = [None] * len(exchanges)
        sample.readings.setdefault(self._role, {})[side] = readings
        for place, (prompt, answer) in enumerate(exchanges):
            if len(prompt) + len(answer) <= self._candidate.context_tokens:
                self.exchanges.append((prompt, answer))
                self._places.append((readings, place))
