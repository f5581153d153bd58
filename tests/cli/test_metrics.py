import pytest

from threadcrew.cli.metrics import LoopLag


async def test_a_stall_still_shows_after_the_loop_has_recovered():
    readings = [0, 3.05, 3.05, 3.1]
    lag = LoopLag(lambda: readings.pop(0))
    with pytest.raises(IndexError):
        await lag.measure_forever()
    assert lag.worst == pytest.approx(3)
