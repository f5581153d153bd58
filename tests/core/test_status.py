from hypothesis import given
from hypothesis import strategies as st

from threadcrew.core.status import RunEvent, Status, next_status

LIVE = [Status.QUEUED, Status.RUNNING, Status.WAITING]


@given(st.lists(st.sampled_from(RunEvent)))
def test_a_run_ends_at_most_once_whatever_happens(events):
    status, endings = Status.QUEUED, 0
    for event in events:
        if moved := next_status(status, event):
            status, endings = moved, endings + (not moved.live)
    assert endings == (not status.live)


def test_every_live_run_can_be_killed():
    assert [status for status in Status if status.live] == LIVE
    assert {next_status(status, RunEvent.KILL) for status in LIVE} == {Status.KILLED}


def test_only_a_running_run_can_finish():
    assert [status for status in Status if next_status(status, RunEvent.FINISH)] == [Status.RUNNING]


def test_a_woken_run_queues_for_a_slot_again():
    assert (
        next_status(Status.WAITING, RunEvent.WAKE) is Status.QUEUED
        and next_status(Status.WAITING, RunEvent.START) is None
    )
