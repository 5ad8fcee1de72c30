def test_speed(gate, benchmark):
    gate.assert_speed(benchmark)


def test_accuracy(gate):
    gate.assert_accuracy()
