"""How each well-known harness is started."""

from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch

KNOWN = {
    "claude": ("claude-agent-acp",),
    "codex": ("codex-acp",),
    "gemini": ("gemini", "--acp"),
    "opencode": ("opencode", "acp"),
    "qwen": ("qwen", "--acp"),
}
_PRODUCT_NAMES = {"claude-code": "claude", "gemini-cli": "gemini", "qwen-code": "qwen"}


def launch_command(launch: AcpLaunch) -> tuple[str, ...]:
    if launch.command:
        return (launch.command, *launch.args)
    name = "-".join((launch.agent or "").lower().split())
    if command := KNOWN.get(_PRODUCT_NAMES.get(name, name)):
        return (*command, *launch.args)
    raise ConfigError(
        f'runtime.acp.agent: "{launch.agent}" is not a known harness. '
        f"Choose from {', '.join(KNOWN)}, or give runtime.acp.command."
    )
