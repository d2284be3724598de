import itertools

from shipsight.core.parallel import map_ahead


def test_an_endless_input_streams_in_order_reading_only_a_little_ahead():
    source = itertools.count()
    assert list(itertools.islice(map_ahead(str, source, threads=2), 50)) == list(map(str, range(50)))
    assert next(source) < 60
