"""Whatever is shared is never all one party's."""

import pytest

from threadcrew.core.policy import shares


@pytest.mark.parametrize(("capacity", "most"), [(1, 1), (3, 3), (4, 3), (16, 15)])
def test_of_four_slots_or_more_the_last_is_for_a_party_that_holds_none(capacity, most):
    taken = next(n for n in range(99) if not shares.may_take_slot(capacity=capacity, used=n, held=n))
    assert taken == most
    assert shares.may_take_slot(capacity=capacity, used=capacity - 1, held=0)
    assert not shares.may_take_slot(capacity=capacity, used=capacity, held=0)


def test_the_last_tenth_of_an_amount_is_for_those_who_hold_little():
    assert shares.may_take(1, capacity=100, used=89, held=89)
    assert not shares.may_take(1, capacity=100, used=90, held=90)
    assert shares.may_take(1, capacity=100, used=94, held=4)
    assert not shares.may_take(1, capacity=100, used=95, held=5)
    assert not shares.may_take(1, capacity=100, used=100, held=0)


def test_whoever_holds_most_gives_way_first():
    assert shares.rank_holders({"ann": 2, "bob": 9, "cy": 5}) == ["bob", "cy", "ann"]


def test_what_one_party_does_not_want_goes_to_the_others():
    assert shares.divide(20, {"ann": 2, "bob": 90, "cy": 50}) == {"ann": 2, "bob": 9, "cy": 9}
    assert shares.divide(20, {"ann": 2, "bob": 3}) == {"ann": 2, "bob": 3}
