"""A generated Python project with a bug, and the steps by which a scripted model works on it."""

from dataclasses import dataclass
from pathlib import Path

from tests.rig import Tool

# Functions in each module, at about 240 bytes and 8 lines each: files of 5 to 46 KB.
MODULES = {
    "orders": 190, "pricing": 130, "stock": 60, "invoices": 160, "taxes": 20,
    "refunds": 100, "shipping": 40, "reports": 180, "coupons": 80, "accounts": 120,
}  # fmt: skip
_FUNCTION = '''def {module}_rule_{n}(amount, quantity):
    """The total in cents for a line of {module} under rule {n}."""
    if quantity < 0:
        raise ValueError("a quantity cannot be negative")
    return amount * quantity {sign} {n}  # rule {n}


'''
_TEST = """    def test_rule_{n}(self):
        self.assertEqual({module}.{module}_rule_{n}(100, 2), 200 + {n})

"""
_BROKEN = {"orders": (7, 50), "pricing": (11,), "refunds": (3,), "invoices": (20,), "coupons": (9,)}


def write_project(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for module, count in MODULES.items():
        signs = {n: "-" if n in _BROKEN.get(module, ()) else "+" for n in range(count)}
        (folder / f"{module}.py").write_text(
            "".join(_FUNCTION.format(module=module, n=n, sign=signs[n]) for n in signs)
        )
        head = f"import unittest\n\nimport {module}\n\n\nclass Rules(unittest.TestCase):\n"
        tests = (_TEST.format(module=module, n=n) for n in range(count) if n % 2 or signs[n] == "-")
        (folder / f"test_{module}.py").write_text(head + "".join(tests))


@dataclass(frozen=True)
class Script:
    """The same steps in one bot's names for its tools."""

    reader: str = "read"
    editor: str = "edit"
    old: str = "oldText"
    new: str = "newText"

    def read(self, module: str, **page: int) -> Tool:
        return Tool(self.reader, {"path": f"{module}.py", **page})

    def fix(self, module: str, n: int) -> Tool:
        texts = {self.old: f"quantity - {n}  #", self.new: f"quantity + {n}  #"}
        return Tool(self.editor, {"path": f"{module}.py", **texts})

    def run(self) -> list[Tool | str]:
        """30 steps: 13 reads, 7 test runs, 5 edits, 4 short commands and the answer."""
        read, fix = self.read, self.fix
        return [
            _shell("ls -l"), _test(), read("orders"), read("orders", offset=400), read("test_orders"),
            _shell("grep -n 'rule_7(' *.py"), read("pricing"), read("taxes"), fix("orders", 7), _test("test_orders"),
            fix("orders", 50), _test("test_orders"), read("stock"), read("test_pricing"), fix("pricing", 11),
            _test(), read("refunds"), read("shipping"), fix("refunds", 3), _test("test_refunds"),
            _shell("grep -n 'quantity - ' *.py"), read("invoices"), read("reports"), read("reports", offset=400),
            fix("invoices", 20), _test("test_invoices"), read("accounts"), _test(), _shell("wc -l *.py"),
            "RUN-DONE: five rules had the wrong sign. One test of coupons still fails.",
        ]  # fmt: skip

    def follow_up(self) -> list[Tool | str]:
        return [self.read("coupons"), self.fix("coupons", 9), _test(), "FOLLOW-UP-DONE: every test passes."]


def _shell(command: str) -> Tool:
    return Tool("exec", {"command": command})


def _test(module: str = "") -> Tool:
    return _shell(f"python3 -B -m unittest -v {module} 2>&1")
