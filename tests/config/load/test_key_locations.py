from threadcrew.config.load.key_locations import KeyLocator

CONFIG = """/* limits: { a comment: with colons }
*/ { // "tiers": 'no'
  $include: 'more.json5',
  agents: { list: [{ id: "a", description: "says \\": and // too" }], entries: {
    b
      : { description: 'http://b.invalid/*' } } },
  limits: { usdPerDay: 1 },
  bindings: [
    { agentId: "a", match: { channel: "slack" } },
    { agentId: "b", match: {} },
  ],
  channels: { discord: { dm: {
    policy: "open" }, accounts: { Default: { groupPolicy: "open" } } } },
}"""


def test_each_key_is_cited_with_its_own_file_and_line(config_folder):
    config_folder.write("conf/more.json5", "{\r\n limits: {\r\n usdPerDay: 9,\r\n stepsPerRun: 3 } }")
    lines = KeyLocator(config_folder.load(CONFIG).document)

    def cite(*key):
        return lines.locate(key).removeprefix(f"{config_folder.folder}/conf/")

    assert cite("limits", "usdPerDay") == "threadcrew.json5:7: limits.usdPerDay"
    assert cite("limits", "stepsPerRun") == "more.json5:4: limits.stepsPerRun"
    assert cite("limits", "queuedRuns") == "the default of limits.queuedRuns"
    assert cite(*lines.agent_key(1)) == "threadcrew.json5:5: agents.entries.b"
    assert cite(*lines.binding_key(0)) == "threadcrew.json5:10: bindings[1]"
    assert cite(*lines.account_key("default", "dmPolicy")) == "threadcrew.json5:13: channels.discord.dmPolicy"
    assert cite(*lines.account_key("default", "groupPolicy")).endswith("accounts.Default.groupPolicy")
