import random

from trainshed.engine.batching import batches_by_length, make_request


def test_an_answer_gets_a_margin_but_never_outgrows_the_context():
    assert make_request(0, [1] * 10, 4, 100).max_new_tokens == 13
    assert make_request(0, [1] * 96, 4, 100).max_new_tokens == 4
    assert make_request(0, [1] * 97, 4, 100) is None


def test_batches_hold_every_request_once_by_length_and_within_the_context():
    generator = random.Random(0)
    made = (make_request(index, [1] * generator.randint(1, 90), generator.randint(1, 30), 100) for index in range(300))
    requests = [request for request in made if request]
    batches = batches_by_length(requests, 100)
    in_order = [request for batch in batches for request in batch]

    assert sorted(in_order, key=lambda request: request.index) == requests
    assert [len(one.prompt_ids) for one in in_order] == sorted((len(one.prompt_ids) for one in requests), reverse=True)
    assert len(batches) < len(requests) / 4
    for batch in batches:
        assert max(len(one.prompt_ids) for one in batch) + max(one.max_new_tokens for one in batch) <= 100
