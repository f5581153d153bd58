import asyncio

from threadcrew.core.pacer import Pacer


async def test_tasks_pass_in_order_and_never_two_in_a_round():
    pacer, passed = Pacer(), []

    async def queue(number):
        await pacer.wait_turn()
        passed.append(number)

    tasks = [asyncio.create_task(queue(number)) for number in range(5)]
    while not all(task.done() for task in tasks):
        before = len(passed)
        await asyncio.sleep(0)
        tasks[2].cancel()
        assert len(passed) - before <= 1
    assert passed == [0, 1, 3, 4]


async def test_a_task_that_is_alone_in_its_round_does_not_wait():
    pacer, rounds = Pacer(), []
    for _ in range(2):
        asyncio.get_running_loop().call_soon(rounds.append, "ended")
        await pacer.wait_turn()
        assert not rounds
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        rounds.clear()
