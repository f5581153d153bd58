"""A trial start of an external agent, for `threadcrew doctor`. It calls no model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from threadcrew.config.errors import ConfigError
from threadcrew.config.settings import Agent
from threadcrew.core.errors import RunFailed
from threadcrew.core.formatting import to_one_line

from .acp_process import AcpFailed


async def probe_agent(agent: Agent) -> str:
    """Start the external agent and describe what it supports, or raise `RunFailed` with why it cannot be used."""
    assert agent.acp
    try:
        from .acp_client import AcpClient

        client = AcpClient(agent.acp)
    except ConfigError as error:
        raise RunFailed(str(error)) from None
    # An agent may keep its login or settings in the folder where it works.
    own = agent.acp.cwd or agent.cwd
    with TemporaryDirectory(prefix="threadcrew-") as empty:
        try:
            await client.start(own if own and own.is_dir() else Path(empty))
        except AcpFailed as failure:
            raise RunFailed(f"{failure} {to_one_line(failure.detail, 500)}".strip()) from None
        finally:
            client.process.kill()
            await client.close()
    info = client.handshake.agent_info
    name = to_one_line(f"{info.title or info.name} {info.version}", 80) if info else "The agent"
    sessions = "reloads sessions" if client.reload_method else "cannot reload sessions (it gets the transcript instead)"
    images = "takes images" if client.takes_images else "takes no images"
    return f"{name} speaks ACP {client.handshake.protocol_version}, {sessions} and {images}."
