"""What an IME types means what its plain form does."""

import pytest

from threadcrew.core.chat.commands import Catalog, Command, Option, Signature, parse_command

OPTIONS = (Option("target", ""), Option("task", "", "text"), Option("remind", "", "switch"))
CATALOG = Catalog([Signature(path="do", options=(*OPTIONS, Option("days", "", "number")))], [])
TASK = "喝水，（１杯）——謝謝！"


@pytest.mark.parametrize(
    "typed",
    [
        f"／do\u3000＃１２\u3000{TASK} ——remind ——days ３",
        f"/do “＃１２”{TASK} －－remind －－days＝３",
        f"/do target：＃１２ task：{TASK} remind：true days：３",
    ],
)
def test_all_but_the_task_is_made_plain(typed):
    assert parse_command(CATALOG, typed).options == {"target": "#12", "task": TASK, "remind": True, "days": 3}


@pytest.mark.parametrize(("target", "read"), [("＃１２", "#12"), ("修復（一）", "修復（一）")])
def test_a_slash_commands_number_is_made_plain_and_a_name_is_kept(target, read):
    command = CATALOG.normalize(Command("do", {"target": target, "task": "１！"}))
    assert command.options == {"target": read, "task": "１！"}
