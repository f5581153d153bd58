"""What `doctor` makes of a provider's answer."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from threadcrew.cli.checks.finding import Level
from threadcrew.cli.checks.model_providers import check_provider
from threadcrew.config.sections.models import Provider


@pytest.mark.parametrize(
    ("status", "words", "level", "told"),
    [
        (400, "Please pass a valid API key.", Level.ERROR, "refuses the key"),
        (403, "Your team doesn't have any credits yet.", Level.ERROR, "no credit"),
        (401, "Missing scopes: api.model.read", Level.WARNING, "unchecked"),
        (200, '{"data": []}', Level.OK, "answers"),
    ],
)
async def test_the_true_cause_is_named(status, words, level, told):
    asked = []

    async def answer(request):
        asked.append(request.path_qs)
        return web.Response(status=status, text=words)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app) as server:
        provider = Provider(base_url=str(server.make_url("/v1?api-version=1")), api_key="k")
        finding = (await check_provider("p", provider)).finding
    assert finding.level is level and told in finding.text and asked == ["/v1/models?api-version=1"]
