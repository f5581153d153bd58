"""A trial start of a harness, for `threadcrew doctor`. It calls no model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from threadcrew.config.errors import ConfigError
from threadcrew.config.settings import Agent
from threadcrew.core.errors import RunFailed
from threadcrew.core.formatting import to_one_line

from .harness_process import HarnessFailed


async def probe_harness(agent: Agent) -> str:
    """Start the agent's harness and describe what it supports, or raise `RunFailed` with why it cannot be used."""
    assert agent.acp
    try:
        from .harness_client import HarnessClient

        harness = HarnessClient(agent.acp)
    except ConfigError as error:
        raise RunFailed(str(error)) from None
    # A harness may keep its login or settings in the folder where it works.
    own = agent.acp.cwd or agent.cwd
    with TemporaryDirectory(prefix="threadcrew-") as empty:
        try:
            await harness.start(own if own and own.is_dir() else Path(empty))
        except HarnessFailed as failure:
            raise RunFailed(f"{failure} {to_one_line(failure.detail, 500)}".strip()) from None
        finally:
            harness.process.kill()
            await harness.close()
    info = harness.handshake.agent_info
    name = to_one_line(f"{info.title or info.name} {info.version}", 80) if info else "The harness"
    sessions = (
        "reloads sessions" if harness.reload_method else "cannot reload sessions (it gets the transcript instead)"
    )
    images = "takes images" if harness.takes_images else "takes no images"
    return f"{name} speaks ACP {harness.handshake.protocol_version}, {sessions} and {images}."
