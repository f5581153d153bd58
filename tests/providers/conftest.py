import pytest

from tests.providers.caller import Caller
from tests.providers.fake_provider import FakeProvider
from tests.providers.scripted_streams import STREAMS


@pytest.fixture(params=STREAMS)
def api(request):
    return request.param


@pytest.fixture
async def server():
    async with FakeProvider() as server:
        yield server


@pytest.fixture
async def caller(server, api):
    caller = Caller(server, api)
    yield caller
    await caller.client.close()
    assert len(caller.meter.begun) == len(caller.meter.ended)
