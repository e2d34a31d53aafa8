from trainshed.backends.protocol import Ending, Observation, Phase
from trainshed.diagnosis.outcome import natural_outcome

LOST_PEER = "RuntimeError: Read error [127.0.0.1]:123: Connection reset by peer"


def exited(name, code, at):
    return Observation(name, Phase.GONE, started_at=0, ending=Ending.EXITED, ended_at=at, exit_code=code)


def test_the_earliest_failure_is_the_cause():
    outcome = natural_outcome([exited("a", 1, 11), exited("b", 137, 10)], lambda _: "", 12)
    assert (outcome.replica, outcome.exit_code) == ("b", 137)
    assert outcome.message == "Replica b (rank 1) was ended by SIGKILL (exit code 137)."


def test_a_replica_that_only_lost_its_peer_is_not_blamed():
    logs = {"a": LOST_PEER, "b": "ValueError"}.get
    assert natural_outcome([exited("a", 1, 10), exited("b", 7, 11)], logs, 12).replica == "b"
    still_exiting = [exited("a", 1, 10), Observation("b", Phase.ALIVE, started_at=0)]
    assert natural_outcome(still_exiting, logs, 10.5) is None
    assert natural_outcome(still_exiting, logs, 20).replica == "a"


def test_success_needs_every_replica():
    assert natural_outcome([exited("a", 0, 1), Observation("b", Phase.ALIVE)], lambda _: "", 2) is None
    assert natural_outcome([exited("a", 0, 1), exited("b", 0, 2)], lambda _: "", 2).reason == "completed"


def test_a_server_is_not_waited_for_and_its_failure_counts_only_before_the_others_succeed():
    def outcome(server, now):
        return natural_outcome([exited("chief", 0, 10), server], lambda _: "", now, serving={"ps"})

    alive = Observation("ps", Phase.ALIVE, started_at=0)
    assert (outcome(alive, 10.5), outcome(alive, 13).reason) == (None, "completed")
    assert outcome(exited("ps", 1, 11), 11).reason == "completed"
    assert outcome(exited("ps", 1, 9), 11).replica == "ps"
