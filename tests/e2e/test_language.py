"""Discord is given the commands' descriptions in each language, and tells the bot each client's."""


async def test_descriptions_and_menus_are_localised_and_typed_names_stay(crew):
    await crew.start()
    await crew.until(lambda: crew.rest.commands[crew.bot, ""])
    sent = next(call.body for call in crew.rest.calls if call.method == "PUT" and call.path.endswith("/commands"))
    focus = next(command for command in sent if command["name"] == "focus")
    assert "討論串" in focus["description_localizations"]["zh-TW"]
    assert set(focus["options"][0]["description_localizations"]) == {"zh-CN", "zh-TW"}
    renamed = {command["name"]: names["zh-CN"] for command in sent if (names := command.get("name_localizations"))}
    assert renamed == {"Kill this run": "终止此任务", "Ask an agent": "询问智能体", "Teach the crew": "教给团队"}


async def test_a_private_reply_follows_the_client_and_a_public_one_the_server(crew):
    crew.config["locale"] = "zh-TW"
    await crew.start()
    crew.client_locale = "zh-CN"
    assert (await crew.command(crew.member, crew.general, "subagents list")).text == "这里没有任务。"
    assert "清除了對話" in (await crew.command(crew.member, crew.general, "new")).text
