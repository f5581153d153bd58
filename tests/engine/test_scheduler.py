from hypothesis import given
from hypothesis import strategies as st

from threadcrew.engine.scheduler import Lane


def drain(lane):
    while lane:
        lane.release()
        yield lane.take_next()


def test_a_newcomer_goes_before_the_member_who_was_just_served():
    lane = Lane(1)
    for ticket in ("a1", "a2", "a3"):
        lane.join("a", ticket)
    assert (lane.take_next(), lane.take_next()) == ("a1", None)
    lane.join("b", "b1")
    lane.join("b", "b2")
    assert list(drain(lane)) == ["b1", "a2", "b2", "a3"]


@given(st.lists(st.sampled_from("abc"), min_size=1))
def test_the_position_shown_is_the_order_served(members):
    lane, tickets = Lane(1), {str(number): member for number, member in enumerate(members)}
    for ticket, member in tickets.items():
        lane.join(member, ticket)
    del tickets[lane.take_next()]
    positions = {ticket: lane.position(member, ticket) for ticket, member in tickets.items()}
    assert positions == {ticket: place for place, ticket in enumerate(drain(lane), 1)}
