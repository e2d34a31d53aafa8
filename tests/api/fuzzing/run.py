"""Sends every operation generated and awkward requests, as a member and as an administrator.

Only test_schemathesis.py runs it, in a sandbox. Streams are read from a job that has ended, so they end too. The
shell's WebSocket and the routes for probes are not in the description, and so are left out.
"""

import contextlib
import itertools
import json
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path
from unittest import SkipTest
from urllib.parse import quote

import psutil
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode, checks
from schemathesis.errors import FailureGroup

from tests.api.fuzzing import awkward, sandbox
from tests.api.fuzzing.world import ROWS, World
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import parse_spec

#: For each operation: cases of each mode, and awkward values, of which one with a job's spec gets more.
#: A longer run adds more of the latter, which cost less to make.
GENERATED, AWKWARD = 4, 8
#: Each success starts a process, hashes a password or copies the home, so these stop after a few.
COSTLY = {"add_dataset", "preview_dataset", "create_backup", "set_password"}
#: These are sent requests like the others, but the sandbox has nothing on which they could succeed.
NEVER_SUCCEED = {
    "complete_chat": "no model is served",
    "list_served_models": "no model is served",
    "retry_upload": "no upload has failed",
    "open_tensorboard": "its job has no metrics, so that no TensorBoard is started",
}
#: An inference job that waits is meant to answer 503, which OpenAI's clients sit out.
NOT_A_FAULT = "service_not_ready"
CONFORMANCE = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]


class Run:
    def __init__(self, world, scale, run_seed):
        self.world, self.scale, self.seed = world, scale, run_seed
        self.session = requests.Session()
        self.session.trust_env = False
        self.description = self.session.get(f"{world.site.address.url}/api/v1/openapi.json").json()
        config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
        schema = schemathesis.openapi.from_dict(self.description, config=config)
        self.operations = sorted((each.ok() for each in schema.get_all_operations()), key=_turn)
        self.names = (f"new-{number}" for number in itertools.count())
        self.faults, self.successes, self.statuses = 0, Counter(), Counter()

    def try_all(self):
        started, reading = time.monotonic(), [each for each in self.operations if each.method.upper() == "GET"]
        for is_deleting, operations in itertools.groupby(self.operations, lambda each: each.method.upper() == "DELETE"):
            for operation in operations:
                name, draw = _name(operation), random.Random(f"{self.seed} {operation.label}")
                good = itertools.product(self.good(operation), self.world.tokens)
                odd = itertools.chain(self.awkward(operation, draw), self.generated(operation, draw))
                cases = good, ((case, "member" if draw.random() < 0.3 else "administrator") for case in odd)
                for case, role in itertools.chain(*cases[:: -1 if is_deleting else 1]):
                    if name in COSTLY and self.successes[name] >= 2 + self.scale:
                        break
                    self.send(case, role)
                print(f"{time.monotonic() - started:5.0f} s  {operation.label}", flush=True)
            if not is_deleting:  # whatever was accepted must also be fit to be shown
                for operation in reading:
                    self.send(next(self.good(operation)), "administrator")

    def good(self, operation):
        name = _name(operation)
        known = self.world.path_parameters(name, operation.method.upper(), operation.path)
        for body in self.world.bodies.get(name, [ROWS if name == "put_blob" else {}]):
            path = {each.name: known[each.name] for each in operation.path_parameters}
            case = operation.Case(path_parameters=path, query=self.world.query(name))
            if operation.body:
                case.body = body | {"name": next(self.names)} if isinstance(body, dict) and "name" in body else body
                case.media_type = operation.body[0].media_type
            yield case

    def awkward(self, operation, draw):
        """Good requests with one value replaced: every number by the largest, and then a sample of all changes."""
        changes = list(self._changes(operation))
        share = 8 if len(changes) > 5000 else 1 if len(changes) > 60 else 0.3
        draw.shuffle(changes)
        sample = (self._changed(operation, *change) for change in changes)
        # Most changes to a job are refused at once, and the faults lie behind that.
        sample = (case for case in sample if not _is_bad_spec(case.body) or draw.random() < 0.05)
        for each in operation.definition.raw.get("parameters", ()):
            if re.search("integer|number", str(each["schema"])) and "maximum" not in str(each["schema"]):
                yield from (self._changed(operation, 0, each["in"], each["name"], b"%d" % n) for n in awkward.LARGE)
        yield from itertools.islice(sample, round(AWKWARD * self.scale * share))

    def _changes(self, operation):
        """Which good request, which part of it, the place there, and the value."""
        about = operation.definition.raw
        for each in about.get("parameters", ()):
            values = awkward.IN_ADDRESS if each["name"] != "Trainshed-Tenant" else [b"own", b"\xff"]
            yield from ((0, each["in"], each["name"], value) for value in values)
        if content := about.get("requestBody", {}).get("content", {}).get("application/json"):
            schemas = content["schema"].get("anyOf", [content["schema"]])
            for index, case in enumerate(self.good(operation)):
                kind = f"/{case.body.get('kind', '')}spec"
                schema = next((each for each in schemas if each.get("$ref", "").lower().endswith(kind)), schemas[0])
                paths = dict.fromkeys(awkward.places(schema, self.description["components"]["schemas"]))
                yield from ((index, "body", path, value) for path in paths for value in awkward.VALUES)

    def _changed(self, operation, index, part, key, value):
        case = next(itertools.islice(self.good(operation), index, None))
        if part == "body":
            case.body = awkward.put(case.body, key, value)
        elif part == "query":
            case.query = case.query | {key: value}
        elif part == "path":
            case.path_parameters[key] = quote(value, safe="").replace(".", "%2E") or "%20"
        else:
            case.headers[key] = value.translate(None, b"\0\n").strip().decode("latin-1")
        return case

    def generated(self, operation, draw):
        """Most are given real objects, and half a good body around one of their keys, to get past the first check."""
        # Any text is a valid name, and looking for one that is not takes a second.
        can_be_wrong = operation.body or re.search(
            "integer|number|boolean|enum", str(operation.definition.raw.get("parameters"))
        )
        for mode in GenerationMode if can_be_wrong else [GenerationMode.POSITIVE]:
            for case in _examples(
                operation.as_strategy(mode), round(GENERATED * self.scale**0.5), draw.getrandbits(32)
            ):
                good = draw.choice(list(self.good(operation)))
                if draw.random() < 0.9:
                    case.path_parameters, case.query = good.path_parameters, good.query | dict(case.query or {})
                    case.headers.pop("Trainshed-Tenant", None)
                if isinstance(case.body, dict) and isinstance(good.body, dict) and case.body and draw.random() < 0.5:
                    case.body = good.body | dict([draw.choice(list(case.body.items()))])
                yield case

    def send(self, case, role):
        options = {"base_url": self.world.site.address.url, "session": self.session, "allow_redirects": False}
        if case.operation.body and _name(case.operation) != "put_blob":
            options["data"] = self._content(case)
        try:
            reply = case.call(**options, headers={"Authorization": f"Bearer {self.world.tokens[role]}"}, timeout=120)
        except requests.RequestException as error:
            self._note(case, role, repr(error))
            return
        self.statuses[reply.status_code] += 1
        self.successes[_name(case.operation)] += reply.status_code < 300
        is_locked_out = reply.status_code == 401 and _name(case.operation) != "log_in"
        if is_locked_out or (reply.status_code >= 500 and NOT_A_FAULT not in reply.text):
            self._note(case, role, f"{reply.status_code} {reply.text}")
        try:
            case.validate_response(reply, checks=CONFORMANCE)
        except FailureGroup as group:
            self._note(case, role, "; ".join(f"{each.title}: {each.message}" for each in group.exceptions))

    def _content(self, case):
        body = getattr(case.body, "data", case.body)
        if isinstance(body, bytes):
            try:
                body = json.loads(body)
            except ValueError:
                return body
        elif not isinstance(body, dict | list | str | int | float | None):
            return b""
        return json.dumps(self.world.outside.pin(case.path, body), default=repr).encode()

    def _note(self, case, role, fault):
        sent = {"path": case.path_parameters, "query": case.query, "headers": dict(case.headers)}
        sent["body"] = case.body if case.operation.body else None
        shown = " ".join(f"{part}={_short(value)}" for part, value in sent.items() if value)
        self.faults += 1
        print(f"{case.operation.label}: {fault[:500]}\n    as {role}, {shown}", flush=True)


def _is_bad_spec(body):
    if isinstance(body, dict) and "kind" in body:
        try:
            parse_spec(body)
        except InvalidInput:
            return True
    return False


def _short(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_short(each)}" for key, each in value.items()) + "}"
    return ascii(value)[:80]


def _name(operation):
    return operation.definition.raw["operationId"]


def _turn(operation):
    """Reading first and deleting last, so that each finds what the world began with."""
    name, method = _name(operation), operation.method.upper()
    on_jobs = ["set_priority", "resume_job", "stop_job", "release_job", "restore_job"]
    is_early = "/jobs" in operation.path or name in ("start_inference", "offered_images", "sync_images", "try_judge")
    rank = {"GET": 0, "DELETE": 5, "PATCH": 4}.get(method, 1 if is_early else 2 if name != "create_queue" else 3)
    return rank, on_jobs.index(name) if name in on_jobs else -1, -operation.path.count("/"), operation.label


def _examples(strategy, number, example_seed):
    found = []

    @seed(example_seed)
    @settings(
        max_examples=number + 1,
        phases=[Phase.generate],
        database=None,
        suppress_health_check=list(HealthCheck),
        deadline=None,
    )
    @given(strategy)
    def collect(case):
        found.append(case)

    with contextlib.suppress(Unsatisfiable, SkipTest):
        collect()
    return found[1:]  # the first is always the simplest


def main(scale, run_seed):
    sandbox.require_confinement(Path.cwd())
    world = World(Path.cwd())
    run = Run(world, scale, run_seed)
    run.try_all()
    print(f"{len(run.operations)} operations; replies by status: {dict(sorted(run.statuses.items()))}")
    server = psutil.Process(world.site.address.pid).cpu_times()
    print(f"Processor time: {time.process_time():.0f} s here, and {sum(server[:4]):.0f} s in the server")
    log = world.site.home.server_log.read_text(errors="replace")
    print(log[-20_000:])
    assert world.started_jobs() == {world.finished, world.running}
    assert not run.faults
    assert sandbox.attempts_to_leave() == 0
    assert "Traceback" not in log
    unreached = {_name(each) for each in run.operations if not run.successes[_name(each)]}
    assert unreached == NEVER_SUCCEED.keys(), (
        f"give these a good request in world.py: {unreached - NEVER_SUCCEED.keys()}"
    )
    assert len(run.operations) == sum(map(len, run.description["paths"].values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
