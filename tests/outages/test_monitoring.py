import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.controller.test_passes import Platform
from tests.harness import eventually
from trainshed.services import attempts
from trainshed.services.health import health, needs_restart
from trainshed.services.monitoring import figures

TOKEN = "a-token-only-for-prometheus"


def samples(reply):
    families = text_string_to_metric_families(reply.raise_for_status().text)
    return {(s.name, *(s.labels[name] for name in sorted(s.labels))): s.value for f in families for s in f.samples}


@pytest.mark.slow
def test_anyone_may_ask_for_health_and_only_a_token_opens_the_metrics(own_site):
    site = own_site
    site.env["TRAINSHED_METRICS_TOKEN"] = TOKEN
    site.start("--cpus=3", "--gpus=2")
    failed = site.run("exit 1", name="private-name")
    running, _ = (site.submit("sleep 1000", resources={"cpu": 2, "gpu": 1}) for _ in range(2))
    eventually(lambda: site.status(running) == "running")

    def get(path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.get(site.address.url + path, headers=headers, trust_env=False)

    assert get("/healthz").json() == {"status": "ok", "checks": dict.fromkeys(("database", "controller", "disk"), "ok")}
    assert site.client.server.health().status == "ok"
    assert get("/livez").status_code == 200
    tokens = (None, "wrong", site.colleague(role="manager").token, site.address.token)
    assert [get("/metrics", token).status_code for token in tokens] == [401, 401, 403, 200]
    assert get("/api/v1/jobs", TOKEN).status_code == 401
    for number in range(3):
        get(f"/api/private-path-{number}")
        get(f"/api/v1/jobs/private-id-{number}", site.address.token)

    reply = get("/metrics", TOKEN)
    expected = {
        **{("trainshed_jobs", "default", status): 1 for status in ("failed", "running", "queued")},
        ("trainshed_jobs", "default", "succeeded"): 0,
        ("trainshed_ended_attempts", "error"): 1,
        ("trainshed_node_cpus", "local", "held"): 2,
        ("trainshed_node_gpus", "local", "free"): 1,
        ("trainshed_healthy", "database"): 1,
        ("trainshed_http_requests_total", "unknown", "404"): 3,
        ("trainshed_http_requests_total", "get_job", "404"): 3,
    }
    found = samples(reply)
    assert {key: found.get(key) for key in expected} == expected
    assert found["trainshed_longest_wait_seconds", "default"] > 0
    assert found["process_resident_memory_bytes",] > 0
    assert ("private" in reply.text, failed.id in reply.text) == (False, False)


def test_health_fails_with_the_controller_and_recovers_with_it(tmp_path, monkeypatch):
    platform = Platform(tmp_path)
    with platform.running():
        ctx = platform.ctx
        assert "not running" in health(ctx).checks["controller"]
        with monkeypatch.context() as patch:
            patch.setattr(attempts.ActiveAttempts, "read", lambda self: 1 / 0)
            platform.controller.start()
            eventually(lambda: "last pass failed" in health(ctx).checks["controller"])
            assert health(ctx).status == "failing"
        eventually(lambda: health(ctx).status == "ok")


def test_a_pass_or_a_database_that_hangs_is_a_failure_and_leaves_the_servers_own_figures(tmp_path):
    platform = Platform(tmp_path)
    with platform.running():
        ctx = platform.ctx
        ctx.vitals.pass_began_at = ctx.vitals.database_checked_at = time.monotonic() - 1000
        assert ["stuck" in health(ctx).checks["controller"], "not answer" in health(ctx).checks["database"]] == [
            True
        ] * 2
        found = {figure.name: figure.values for figure in figures(ctx, ctx.home.owner_token_file.read_text())}
        assert (found["healthy"]["database",], "jobs" in found) == (0, False)
        assert not needs_restart(ctx)
        ctx.vitals.database_checked_at = time.monotonic()
        assert needs_restart(ctx)
