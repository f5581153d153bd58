"""Files on their way from Discord to an agent, and back."""

from tests.rig import Tool, steps


async def test_attachments_and_replied_to_embeds_go_in_and_files_come_out(crew):
    write, attach = Tool("write", {"path": "fix.py", "content": "FIXED"}), Tool("attach", {"path": "fix.py"})
    await crew.start(coder=steps(write, attach, "RESULT"))
    alert = crew.say(crew.other, crew.general, "", embeds=[{"type": "rich", "title": "BUILD-FAILED"}])
    crew.say(crew.member, crew.general, "@coder why?", reply_to=alert, files={"message.txt": b"LOG-LINE"})
    assert (await crew.sees("FIXED", crew.general)).files["fix.py"] == b"FIXED"
    assert "BUILD-FAILED" in crew.model.prompts[0].said and "LOG-LINE" in crew.model.prompts[0].said
