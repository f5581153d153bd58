import pytest

from tests.providers.calling import Caller
from tests.providers.formats import STREAMS
from tests.providers.server import Server


@pytest.fixture(params=STREAMS)
def api(request):
    return request.param


@pytest.fixture
async def server():
    async with Server() as server:
        yield server


@pytest.fixture
async def caller(server, api):
    caller = Caller(server, api)
    yield caller
    await caller.client.close()
    assert len(caller.meter.begun) == len(caller.meter.ended)
