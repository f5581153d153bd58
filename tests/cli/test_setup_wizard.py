import asyncio
import contextlib
import os
import pty

import pytest

from tests.rig import COMMAND, steps
from threadcrew.workdirs.sandbox import find_sandbox_problem


class Terminal:
    def __init__(self, crew, descriptor):
        self.crew, self.descriptor, self.output, self.read_to = crew, descriptor, b"", 0
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def _read(self):
        self.output += os.read(self.descriptor, 4096)

    async def shows(self, text):
        await self.crew.until(lambda: text.encode() in self.output[self.read_to :], what=text)
        self.read_to = self.output.index(text.encode(), self.read_to) + len(text)

    async def answer(self, question, text):
        await self.shows(question)
        os.write(self.descriptor, f"{text}\n".encode())


@pytest.fixture
async def terminal(crew):
    """Starts `threadcrew` in a terminal, with nothing set but its home and Discord's address."""
    ours, its = pty.openpty()
    screen = Terminal(crew, ours)

    async def start():
        env = {"PATH": os.environ["PATH"], "THREADCREW_HOME": str(crew.home / "data"), "DISCORD_API_URL": crew.api_url}
        env |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "UV_OFFLINE": "1"}  # so nothing is downloaded
        crew.process = await asyncio.create_subprocess_exec(
            *COMMAND, cwd=crew.home, env=env, stdin=its, stdout=its, stderr=its, start_new_session=True
        )
        return screen

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, ours)
        stack.callback(os.close, its)
        stack.callback(asyncio.get_running_loop().remove_reader, ours)
        yield start
        print(screen.output.decode())


async def test_the_set_up_checks_each_answer_keeps_the_env_file_and_runs_the_bot(crew, terminal):
    env_file = crew.home / ".env"
    env_file.write_bytes("\ufeff# mine\r\nDISCORD_BOT_TOKEN=\r\nOTHER=kept".encode())
    env_file.chmod(0o644)
    crew.scripts["big"] = steps("RESULT")
    crew.application.message_content = False
    screen = await terminal()
    await screen.answer("Choose", "1")
    await screen.answer("Paste the token", "a-stale-token")
    await screen.shows("refuses the token")
    await screen.answer("Paste the token", f" Bot {crew.token} ")
    await screen.shows("Switch on Message Content Intent")
    crew.application.message_content = True
    await screen.answer("Check again?", "y")
    await screen.answer("Choose", "4")
    await screen.answer("Its address", "localhost")
    await screen.answer("Its address", crew.model_url)
    await screen.answer("Its key", "")
    await screen.answer("The model's id [big]", "")
    if not find_sandbox_problem():
        await screen.answer("install pandas, matplotlib and openpyxl", "y")
        await screen.shows("threadcrew.json5")
        assert '\n        packages: ["pandas"' in (crew.home / "data/threadcrew.json5").read_text()
    await screen.shows("oauth2/authorize")
    await crew.until(lambda: crew.gateway.online(crew.bot))
    crew.say(crew.member, crew.general, "@coder job")
    await crew.sees("RESULT")
    assert env_file.read_text("utf-8-sig").splitlines() == [
        *("# mine", f"DISCORD_BOT_TOKEN={crew.token}", "OTHER=kept"),
        *(f"OPENAI_BASE_URL={crew.model_url}", "THREADCREW_MODEL=big"),
    ]
    assert env_file.stat().st_mode & 0o777 == 0o600 and crew.token.encode() not in screen.output


async def test_the_set_up_asks_only_for_what_the_config_lacks(crew, terminal):
    (crew.home / "data").mkdir()
    provider = f'{{baseUrl: "{crew.model_url}", apiKey: "${{OPENROUTER_API_KEY}}", models: [{{id: "m", cost: {{}}}}]}}'
    (crew.home / "data/threadcrew.json5").write_text(f"{{models: {{providers: {{openrouter: {provider}}}}}}}")
    (crew.home / ".env").write_text(f"DISCORD_BOT_TOKEN={crew.token}\n")
    screen = await terminal()
    await screen.answer("Choose", "1")
    await screen.answer("Paste the OpenRouter key", "the-new-key")
    await screen.shows("is logged in")
    assert (crew.home / ".env").read_text().endswith("OPENROUTER_API_KEY=the-new-key\n")
    assert b"Paste the token" not in screen.output and b"the-new-key" not in screen.output
