"""A trial start of a harness, for `threadcrew doctor`. It calls no model."""

from pathlib import Path
from tempfile import TemporaryDirectory

from threadcrew.config.errors import ConfigError
from threadcrew.config.settings import Agent
from threadcrew.core.errors import RunFailed
from threadcrew.core.formatting import to_one_line

from .pipe import HarnessFailed


async def probe(agent: Agent) -> str:
    """What the harness supports, or `RunFailed` with why it cannot be used."""
    assert agent.acp
    try:
        from .client import Harness

        harness = Harness(agent.acp)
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
            harness.pipe.kill()
            await harness.close()
    info = harness.about.agent_info
    name = to_one_line(f"{info.title or info.name} {info.version}", 80) if info else "The harness"
    sessions = "reloads sessions" if harness.reloads_by else "cannot reload sessions (it gets the transcript instead)"
    images = "takes images" if harness.takes_images else "takes no images"
    return f"{name} speaks ACP {harness.about.protocol_version}, {sessions} and {images}."
