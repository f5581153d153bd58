"""What people do with the bot's controls: slash commands, menus, buttons and modals."""

from typing import Any

from .api import CHAT_INPUT, DM, MESSAGE_MENU, Json, snowflake
from .calls import Interaction
from .posts import Post, walk
from .routes.interactions import AUTOCOMPLETE, BUTTON, COMMAND, MODAL_SUBMIT
from .stage import Stage

SUBCOMMAND, STRING, USER, CHANNEL, ATTACHMENT = 1, 3, 6, 7, 11  # types of option
STRING_SELECT, TEXT_INPUT, LABEL = 3, 4, 18  # types of component


class Controls(Stage):
    """Each action returns its interaction once the bot has acknowledged it."""

    client_locale = "en-US"  # of whoever uses a command

    async def slash(self, user: str, channel: str, path: str, /, *, focused: str = "", **values: Any) -> Interaction:
        """Use a slash command as the bot registered it; with `focused`, ask for autocompletion."""
        return await self.acknowledged(await self.enter(user, channel, path, focused=focused, **values))

    async def enter(self, user: str, channel: str, path: str, /, *, focused: str = "", **values: Any) -> Interaction:
        """Like `slash`, but without waiting for the acknowledgement."""
        name, *sub = path.split()
        command = await self._registered(channel, name, CHAT_INPUT)
        declared = {o["name"]: o for o in command.get("options") or []}
        if sub:
            assert sub[0] in declared, f"/{path} is not registered"
            declared = {o["name"]: o for o in declared[sub[0]].get("options") or []}
        required = {key for key, option in declared.items() if option.get("required") and not focused}
        assert required <= set(values) <= set(declared), f"/{path} takes {list(declared)}"
        options = [_entered(declared[key], value, focused=key == focused) for key, value in values.items()]
        data = {
            "id": command["id"], "name": name, "type": CHAT_INPUT, "resolved": self._resolved(user, channel, options),
            "options": [{"name": sub[0], "type": SUBCOMMAND, "options": options}] if sub else options,
        }  # fmt: skip
        return self._interact(user, channel, AUTOCOMPLETE if focused else COMMAND, data)

    async def menu(self, user: str, post: Post, name: str) -> Interaction:
        """Choose an entry in a message's context menu."""
        command = await self._registered(post.channel, name, MESSAGE_MENU)
        data = {"id": command["id"], "name": name, "type": MESSAGE_MENU, "target_id": post.id}
        data["resolved"] = {"messages": {post.id: post.data}}
        return await self.acknowledged(self._interact(user, post.channel, COMMAND, data))

    async def click(self, user: str, post: Post, label: str) -> Interaction:
        button = next((b for b in post.buttons if label in (b.get("label") or "")), None)
        assert button, f"no enabled button {label!r}"
        data = {"custom_id": button["custom_id"], "component_type": 2}
        return await self.acknowledged(self._interact(user, post.channel, BUTTON, data, message=post.data))

    async def select(self, user: str, post: Post, label: str) -> Interaction:
        """Pick an option from a message's select menu."""
        menus = [each for each in walk(post.data["components"]) if each["type"] == STRING_SELECT]
        found = [(menu, option) for menu in menus for option in menu["options"] if label in option["label"]]
        assert found, f"no option {label!r}"
        menu, option = found[0]
        data = {"custom_id": menu["custom_id"], "component_type": STRING_SELECT, "values": [option["value"]]}
        return await self.acknowledged(self._interact(user, post.channel, BUTTON, data, message=post.data))

    async def submit(self, opened: Interaction, *values: str) -> Interaction:
        """Fill in, from top to bottom, the modal that answered `opened`."""
        assert opened.modal, "no modal was shown"
        rows = opened.modal["components"]
        filled = [(row, field) for row in rows for field in walk([row]) if field["type"] == TEXT_INPUT]
        components = []
        for number, ((row, field), value) in enumerate(zip(filled, values, strict=True), 1):
            entry = {"type": TEXT_INPUT, "id": 2 * number, "custom_id": field["custom_id"], "value": value}
            inside = {"component": entry} if row["type"] == LABEL else {"components": [entry]}
            components.append({"type": row["type"], "id": 2 * number - 1, **inside})
        data = {"custom_id": opened.modal["custom_id"], "components": components}
        origin = {"message": opened.data["message"]} if "message" in opened.data else {}
        user, channel = opened.user["id"], opened.data["channel_id"]
        return await self.acknowledged(self._interact(user, channel, MODAL_SUBMIT, data, **origin))

    async def acknowledged(self, interaction: Interaction) -> Interaction:
        await self.until(lambda: interaction.acknowledged, self.rest.acknowledge_within, "an acknowledgement")
        return interaction

    async def _registered(self, channel: str, name: str, type: int) -> Json:
        guild = self.state.channel(channel).get("guild_id", "")
        return await self.until(lambda: self.rest.command(self.bot, name, guild, type), what=f"{name} registered")

    def _resolved(self, user: str, channel: str, options: list[Json]) -> Json:
        place = self.state.channel(channel)
        users = [option["value"] for option in options if option["type"] == USER]
        channels = [self.state.channel(option["value"]) for option in options if option["type"] == CHANNEL]
        files = Post({"attachments": []}, by_bot=False)
        for option in (option for option in options if option["type"] == ATTACHMENT):
            self.rest.attach(files, option["value"])
            option["value"] = files.data["attachments"][-1]["id"]
        return {
            "attachments": {file["id"]: file for file in files.data["attachments"]},
            "users": {named: self.state.users[named] for named in users},
            "members": {named: member for named in users if (member := self._member(named, place))},
            "channels": {c["id"]: c | {"permissions": str(self.state.permissions(user, c))} for c in channels},
        }

    def _member(self, user: str, place: Json) -> Json | None:
        member = place["type"] != DM and self.state.guilds[place["guild_id"]].members.get(user)
        return member | {"permissions": str(self.state.permissions(user, place))} if member else None

    def _interact(self, user: str, channel: str, type: int, data: Json, **extra: Any) -> Interaction:
        place = self.state.channel(channel)
        who = {"user": self.state.users[user], "context": 1}
        if place["type"] != DM:
            who = {"member": self._member(user, place), "guild_id": place["guild_id"], "context": 0}
        payload = {
            "id": snowflake(), "application_id": self.bot, "type": type, "data": data, "version": 1,
            "token": f"interaction{snowflake()}", "channel_id": channel, "channel": place,
            "locale": self.client_locale,
            "app_permissions": str(self.state.permissions(self.bot, place)), "entitlements": [],
            "authorizing_integration_owners": {"0": place.get("guild_id", "0")}, "attachment_size_limit": 10 << 20,
            **who, **extra,
        }  # fmt: skip
        interaction = self.rest.interactions[payload["token"]] = Interaction(payload)
        self.gateway.dispatch("INTERACTION_CREATE", payload, only=self.bot)
        return interaction


def _entered(option: Json, value: Any, *, focused: bool) -> Json:
    """What a client sends when a person enters `value`: the matching choice, or the declared type."""
    if choices := option.get("choices"):
        found = [c["value"] for c in choices if str(value) in (str(c["value"]), c["name"].lower())]
        assert found, f"{option['name']} does not offer {value!r}"
        value = found[0]
    elif option["type"] == STRING:
        value = str(value)
    return {"name": option["name"], "type": option["type"], "value": value} | ({"focused": True} if focused else {})
