import random

from trainshed.engine.batching import Request, batches_by_length


def width(batch):
    return max(len(one.prompt_ids) for one in batch) + max(one.max_new_tokens for one in batch)


def test_batches_hold_every_request_once_by_length_and_within_the_limits():
    generator = random.Random(0)
    requests = [Request(index, [1] * generator.randint(1, 80), generator.randint(1, 20)) for index in range(300)]
    batches = batches_by_length(requests, most_rows=16, most_tokens=800, widest=95)
    in_order = [request for batch in batches for request in batch]

    assert sorted(in_order, key=lambda request: request.index) == requests
    assert [len(one.prompt_ids) for one in in_order] == sorted((len(one.prompt_ids) for one in requests), reverse=True)
    assert len(batches) < len(requests) / 4
    assert max(map(len, batches)) == 16
    assert all(width(batch) <= 95 and width(batch) * len(batch) <= 800 for batch in batches if len(batch) > 1)


def test_a_request_that_exceeds_the_limits_goes_alone():
    requests = [Request(0, [1], 1), Request(1, [1] * 50, 1), Request(2, [1], 1)]
    batches = batches_by_length(requests, most_rows=8, most_tokens=10, widest=10)
    assert [[request.index for request in batch] for batch in batches] == [[1], [0, 2]]
