import asyncio

from threadcrew.cli.terminal_chat import demo_settings, open_terminal_chat
from threadcrew.core.llm.transcript import Message
from threadcrew.terminal.demo import ScriptedModels


class RecordingModels(ScriptedModels):
    def __init__(self):
        super().__init__()
        self.heard = asyncio.Queue()

    async def complete(self, agent, model, prompt, meter):
        self.heard.put_nowait(prompt.messages[-1].text)
        return Message("assistant", "Seen.")


async def test_an_attached_file_goes_with_the_next_message_only(tmp_path):
    (tmp_path / "my notes.txt").write_text("THE-NOTES")
    async with open_terminal_chat(demo_settings(tmp_path / "home"), models := RecordingModels(), plain=True) as user:
        for line in (f"/attach {tmp_path}/my\\ notes.txt", f"/attach {tmp_path}", "look"):
            await user.submit(user.channel, line)
        assert "THE-NOTES" in await asyncio.wait_for(models.heard.get(), 20)
        assert any("There is no file" in entry.text for entry in user.channel.entries.values())
        await user.submit(user.channel, "again")
        assert "THE-NOTES" not in await asyncio.wait_for(models.heard.get(), 20)
