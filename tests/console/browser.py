"""Drives a headless Chromium through ChromeDriver, with the few WebDriver calls that the tests need."""

import asyncio
import base64
import os
import re
import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
TAB, ENTER = "\ue004", "\ue007"


class Browser:
    def __init__(self, client):
        self._client, self._session = client, "/session"

    async def call(self, path, method="POST", **body):
        response = await self._client.request(method, self._session + path, json=body if method == "POST" else None)
        value = (await response.json())["value"]
        assert response.ok, value
        return value

    async def start(self):
        flags = [*_FLAGS.split(), "--disable-component-update", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        options = {"binary": shutil.which("chromium"), "args": flags}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        self._session += "/" + (await self.call("", capabilities={"alwaysMatch": wanted}))["sessionId"]

    async def visit(self, url):
        await self.call("/url", url=url)

    async def evaluate(self, expression):
        return await self.call("/execute/sync", script=f"return {expression}", args=[])

    async def wait_for(self, expression):
        async with asyncio.timeout(30):
            while not await self.evaluate(expression):  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def type(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        await self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": presses}])

    async def set_screen(self, width, height=800, *, dark=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        scheme = {"features": [{"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]}
        await self.call("/goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=size)
        await self.call("/goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params=scheme)

    async def take_screenshot(self):
        return base64.b64decode(await self.call("/screenshot", "GET"))

    async def read_errors(self):
        """Return what the page has logged since the last time, such as whatever its security policy refused."""
        return [entry["message"] for entry in await self.call("/se/log", type="browser")]


@asynccontextmanager
async def open_browser():
    driver = await asyncio.create_subprocess_exec("chromedriver", "--port=0", stdout=asyncio.subprocess.PIPE)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(driver.wait)
        stack.callback(driver.terminate)
        port = re.findall(rb"\d+", await driver.stdout.readuntil(b"successfully") and await driver.stdout.readline())[0]
        browser = Browser(await stack.enter_async_context(aiohttp.ClientSession(f"http://127.0.0.1:{int(port)}")))
        await browser.start()
        stack.push_async_callback(browser.call, "", "DELETE")
        yield browser
