"""Calls the bot's webhooks, as a script or a forge would."""

import hmac
import json

import aiohttp

from .ports import free_port

TOKEN, SECRET = "the-hooks-token", "the-signing-secret"


class Hooks:
    """`config` is the bot's `hooks` section. Each call returns the status and the JSON answer."""

    def __init__(self, *mappings, **keys):
        self.config = {"port": free_port(), "token": TOKEN, "mappings": list(mappings), **keys}
        self.url = f"http://127.0.0.1:{self.config['port']}/hooks"

    async def post(self, name, body, headers):
        async with aiohttp.request("POST", f"{self.url}/{name}", data=body, headers=headers) as response:
            return response.status, await response.json()

    async def agent(self, token=TOKEN, **fields):
        return await self.post("agent", json.dumps(fields), {"Authorization": f"Bearer {token}"})

    async def deliver(self, name, event, payload, *, delivery="", secret=SECRET):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": delivery, "X-Hub-Signature-256": signature}
        return await self.post(name, body, headers)
