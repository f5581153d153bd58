"""Loads the config again when one of its files is saved, and on SIGHUP."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from threadcrew.config.errors import ConfigError
from threadcrew.config.load import live_reload
from threadcrew.config.load.environment import env_file_path, merge_env_file
from threadcrew.config.load.live_reload import FileStamps
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.config.settings import Settings
from threadcrew.core.formatting import code_block, truncate
from threadcrew.core.i18n import N_

from .config_file import load_config
from .log_setup import log_redactor

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.25  # for so long the files must have stood still, since a save can be several writes
_CAUSE_CHARACTERS = 1500

log = logging.getLogger(__name__)


class ConfigReloader:
    """Watches the config's files, and applies each valid change to the running process."""

    def __init__(
        self,
        loaded: LoadedConfig,
        process_env: Mapping[str, str],
        apply: Callable[[Settings], Awaitable[None]],
        notify: Callable[[str], None] = lambda text: None,
        *,
        need_secrets: bool = True,
    ) -> None:
        """`process_env` is the environment as it was before `.env` was read. `apply` may raise a `ConfigError`."""
        self._running, self._process_env, self._apply, self._notify = loaded, process_env, apply, notify
        self._stamps = loaded.stamps  # of the last load, good or bad
        self._need_secrets, self._last_notice = need_secrets, ""

    async def watch_files(self) -> None:
        """Reload on each change and on SIGHUP, until cancelled.

        Polling works everywhere, whereas file events miss mounts and shares.
        """
        loop, asked = asyncio.get_running_loop(), asyncio.Event()
        before = signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(asked.set))
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(asked.wait(), POLL_SECONDS)
                if on_request := asked.is_set():
                    asked.clear()
                if on_request or self._stamps.restamp() != self._stamps:
                    await self.reload(on_request=on_request)
        finally:
            signal.signal(signal.SIGHUP, before)

    async def reload(self, *, on_request: bool = False) -> None:
        """Load and apply the config. If that fails, keep the last good settings and say why."""
        if on_request:
            self._last_notice = ""
        try:
            loaded, needs_restart = await self._load_when_settled(on_request)
            log_redactor.add(loaded.secrets)
            await self._apply(loaded.settings)
        except ConfigError as error:
            self._report_failure(str(error))
        except Exception:
            log.exception("loading the config broke")
            self._report_failure("Something broke inside the bot. Its log has the details.")
        else:
            self._finish_reload(loaded, needs_restart)

    async def _load_when_settled(self, on_request: bool) -> tuple[LoadedConfig, list[str]]:
        """Load the config, again and again until its files have stopped changing.

        What was read while a file was being written counts for nothing, whether it was valid or not.
        """
        while True:
            self._stamps = stamps = FileStamps()
            try:
                result = await asyncio.to_thread(self._load, stamps, on_request)
            except ConfigError:
                if await _stay_unchanged(stamps):
                    raise
            else:
                if await _stay_unchanged(stamps):
                    return result

    def _load(self, stamps: FileStamps, on_request: bool) -> tuple[LoadedConfig, list[str]]:
        """Load the config, and return it with the names of the changes that need a restart."""
        running, path = self._running, stamps.record(env_file_path())
        was, now = running.stamps.get(path), stamps[path]
        if was and was.size and not (now and now.size) and not on_request:
            raise ConfigError(f"{path}: is empty or gone, as after a failed save. If that is meant, send SIGHUP.")
        env, variables = live_reload.keep_restart_variables(running.env, merge_env_file(self._process_env))
        # With its path, a config that has gone is an error, and not a reason to serve without its allowlists.
        loaded = load_config(
            running.path, env, need_token=self._need_secrets, need_model=self._need_secrets, stamps=stamps
        )
        settings, keys = live_reload.keep_restart_keys(running.settings, loaded.settings)
        return replace(loaded, settings=_reuse_unchanged_agents(running.settings, settings)), variables + keys

    def _finish_reload(self, loaded: LoadedConfig, needs_restart: list[str]) -> None:
        log.info("the config is reloaded from %s", loaded.path or "the environment")
        for note in loaded.notes:
            if note.warn and note not in self._running.notes:
                log.warning("%s", note)
        self._running = loaded
        if needs_restart:
            log.warning("a restart is needed for %s; until then the old values hold", ", ".join(needs_restart))
            keys = code_block(", ".join(needs_restart))
            self._notify_once(N_("⚙️ The config is reloaded, but a restart is needed for:\n{keys}", keys=keys))
        elif self._last_notice:
            self._notify_once(N_("⚙️ The config is reloaded, and all of it applies."))
            self._last_notice = ""

    def _report_failure(self, cause: str) -> None:
        log.error("the config is not reloaded, and the last good settings stay: %s", cause)
        shown = code_block(truncate(log_redactor(cause), _CAUSE_CHARACTERS))
        self._notify_once(N_("⚠️ The config is not reloaded, and the last good settings stay.\n{cause}", cause=shown))

    def _notify_once(self, text: str) -> None:
        if text != self._last_notice:
            self._last_notice = text
            self._notify(text)


async def _stay_unchanged(stamps: FileStamps) -> bool:
    await asyncio.sleep(SETTLE_SECONDS)
    return stamps.restamp() == stamps


def _reuse_unchanged_agents(running: Settings, saved: Settings) -> Settings:
    """Return `saved`, with the running object for each agent that is unchanged.

    What has been learnt of an agent's models is kept by that object's identity.
    """
    agents = {
        name: old if (old := running.agents.get(name)) and vars(old) == vars(agent) else agent
        for name, agent in saved.agents.items()
    }
    return replace(saved, agents=agents)
