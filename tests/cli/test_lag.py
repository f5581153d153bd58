import pytest

from threadcrew.cli.lag import Lag


async def test_a_stall_still_shows_after_the_loop_has_recovered():
    readings = [0, 3.05, 3.05, 3.1]
    lag = Lag(lambda: readings.pop(0))
    with pytest.raises(IndexError):
        await lag.watch()
    assert lag.worst == pytest.approx(3)
