"""The guided set-up: asks for what is missing, checks each answer, and keeps it in `.env`."""

import asyncio
import re
from collections.abc import Collection
from pathlib import Path

import click
from dotenv import set_key

from threadcrew.config.errors import ConfigError, MissingSetup
from threadcrew.config.load.bot_accounts import TOKEN_VARIABLE
from threadcrew.config.load.environment import read_environment
from threadcrew.config.load.load_context import MIN_SECRET_LENGTH, LoadContext
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.config.load.presets import PREFERRED_PROVIDERS, PRESETS
from threadcrew.config.sections.models import Provider
from threadcrew.config.values import ApiKey, BotToken, Url
from threadcrew.discord.rest import AppInfo
from threadcrew.workdirs.sandbox import find_sandbox_problem

from .checks.discord_setup import check_token
from .checks.finding import Finding, Level, error, ok
from .checks.model_providers import check_provider
from .config_file import load_config
from .init import offer_packages, write_default_crew
from .log_setup import Redactor
from .output import EXIT_NO_RESTART, CommandError, escape_controls

_ENV_FILE = Path(".env")
_MODELS_SHOWN = 15
_PROVIDERS = {
    "anthropic": ("Anthropic", "https://console.anthropic.com/settings/keys"),
    "openai": ("OpenAI", "https://platform.openai.com/api-keys"),
    "openrouter": ("OpenRouter", "https://openrouter.ai/settings/keys"),
}
_PORTAL_STEPS = """\
  1. Open https://discord.com/developers/applications and choose New Application.
  2. On its Bot page, switch on Message Content Intent, and save.
  3. On the same page, choose Reset Token, and copy the token."""
_INTENT_EXPLANATION = """\
The Message Content intent lets the bot read messages that do not mention it.
Without it, slash commands and mentions of the bot work, but `@coder task` and
plain messages in an agent's thread do not."""


def offer_demo(missing: MissingSetup) -> bool:
    """Ask whether to set up now or to try the demo, and return True for the demo."""
    click.secho("threadcrew is not set up in this folder yet.", bold=True)
    click.echo(f"{missing}\n")
    return _ask_for_choice(["Set it up now, step by step", "Try the demo, which needs no account"]) == 1


def run_setup(config: Path | None) -> LoadedConfig:
    """Ask for what is missing until the config loads, and return it.

    Each answer is saved at once, so a set-up that is broken off goes on where it stopped.
    """
    if _ENV_FILE.is_dir():
        raise CommandError(
            ".env is a folder here, so nothing can be saved in it. Run threadcrew elsewhere.", EXIT_NO_RESTART
        )
    app_info, asked = None, set()
    while True:
        try:
            loaded = load_config(config, read_environment())
            break
        except MissingSetup as missing:
            if missing.missing in asked:  # the answer did not help, and would not next time
                raise
            asked.add(missing.missing)
            if TOKEN_VARIABLE in missing.missing:
                app_info = _ask_for_token(config)
            else:
                _ask_for_model(config, missing.missing)
    if not loaded.path and not find_sandbox_problem():  # an operator's own config is not ours to edit
        loaded = _ask_for_packages(loaded)
    if app_info:
        _print_heading("Invite the bot to your server")
        click.echo(f"  {app_info.invite_url}\nThen write `/help` there, or `@coder write a haiku`.")
    click.echo(f"\nSaved in {_ENV_FILE.absolute()}. Starting the bot; Ctrl+C stops it.\n")
    return loaded


def _ask_for_packages(loaded: LoadedConfig) -> LoadedConfig:
    _print_heading("Spreadsheets and charts")
    if not offer_packages():
        return loaded
    try:
        write_default_crew(loaded.settings.home, packages=True)
    except OSError as failure:
        raise CommandError(f"Cannot write {failure.filename}: {failure.strerror}.", EXIT_NO_RESTART) from None
    return load_config(None, read_environment())


def _ask_for_token(config: Path | None) -> AppInfo:
    _print_heading("The Discord bot")
    click.echo(_PORTAL_STEPS)
    api_url = _load_without_secrets(config).settings.discord_api_url
    while True:
        token = _ask_for_variable(TOKEN_VARIABLE, BotToken, "Paste the token (it stays hidden)", secret=True)
        app_info = asyncio.run(check_token(token, api_url, "this bot"))
        if isinstance(app_info, AppInfo):
            break
        _print_finding(app_info, token)
    _print_finding(ok("Discord accepts the token."))
    _save_to_env_file({TOKEN_VARIABLE: token})
    click.echo(f"\n{_INTENT_EXPLANATION}")
    while not app_info.has_content_intent:
        click.echo(f"It is off. {app_info.intent_remedy}")
        if not click.confirm("Check again? (n goes on without it)", default=True):
            return app_info
        again = asyncio.run(check_token(token, api_url, "this bot"))
        app_info = again if isinstance(again, AppInfo) else app_info
    _print_finding(ok("It is on."))
    return app_info


def _ask_for_model(config: Path | None, missing: Collection[str]) -> None:
    _print_heading("The model")
    providers = [name for name in PREFERRED_PROVIDERS if PRESETS[name].variable in missing]
    if len(providers) == len(PREFERRED_PROVIDERS):  # any will do
        titles = [_PROVIDERS[name][0] for name in providers]
        choice = _ask_for_choice([*titles, "Another chat-completions server (Ollama, llama.cpp, vLLM)"])
        providers = providers[choice : choice + 1]
        if not providers:
            return _ask_for_server()
    if providers:
        return _ask_for_key(config, providers[0])
    return _save_to_env_file(
        {
            name: _ask_for_variable(name, Url if name.endswith("_URL") else str, name, secret="KEY" in name)
            for name in missing
        }
    )


def _ask_for_key(config: Path | None, name: str) -> None:
    variable, (title, page) = PRESETS[name].variable, _PROVIDERS[name]
    click.echo(f"Make a key at {page}")
    while True:
        key = _ask_for_variable(variable, ApiKey, f"Paste the {title} key (it stays hidden)", secret=True)
        settings = _load_without_secrets(config, **{variable: key}).settings  # the config may give it another address
        answer = asyncio.run(check_provider(title, settings.agents[settings.default_agent].providers[name]))
        if _confirm_key(answer.finding, key):
            return _save_to_env_file({variable: key})


def _ask_for_server() -> None:
    while True:
        url = _ask_for_variable("OPENAI_BASE_URL", Url, "Its address", default="http://localhost:11434/v1")
        key = _ask_for_variable("OPENAI_API_KEY", ApiKey, "Its key, or Enter for none", default="", secret=True)
        answer = asyncio.run(
            check_provider("The server", Provider.model_validate({"base_url": url, "api_key": key or None}))
        )
        if _confirm_key(answer.finding, key):
            break
    if answer.models:
        click.echo(escape_controls(f"It has: {', '.join(answer.models[:_MODELS_SHOWN])}"))
    first = escape_controls(answer.models[0]) if answer.models else None
    model = _ask_for_variable("THREADCREW_MODEL", str, "The model's id", default=first)
    _save_to_env_file({"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key, "THREADCREW_MODEL": model})


def _confirm_key(finding: Finding, key: str) -> bool:
    """Show the result of checking a key, and return whether to keep the key."""
    _print_finding(finding, key)
    return finding.level is Level.OK or click.confirm("Keep it anyway?", default=False)


def _ask_for_variable(
    variable: str, kind: object, question: str, *, default: str | None = None, secret: bool = False
) -> str:
    """Ask until the answer is valid, and return it as the same variable in `.env` would be read."""
    while True:
        answer = click.prompt(question, default=default, hide_input=secret, show_default=not secret)
        try:
            value = LoadContext({variable: answer}, need_token=False, need_model=False).parse_variable(variable, kind)
        except ConfigError as exc:
            _print_finding(error(f"That does not work: {str(exc).partition('): ')[2]}", ""))
            continue
        if value or default == "":
            return str(value.get_secret_value() if secret and value else value or "")


def _ask_for_choice(options: list[str]) -> int:
    for number, option in enumerate(options, 1):
        click.echo(f"  {number}. {option}")
    return int(click.prompt("Choose", type=click.IntRange(1, len(options)), default=1)) - 1


def _save_to_env_file(values: dict[str, str]) -> None:
    path = _ENV_FILE.resolve()
    path.touch()
    path.chmod(0o600)
    for name, value in values.items():
        if value:  # `docker run --env-file` would take quotes for a part of the value
            set_key(path, name, value, quote_mode="never" if re.fullmatch(r"[\w.:/@+=-]+", value) else "always")


def _load_without_secrets(config: Path | None, **more: str) -> LoadedConfig:
    return load_config(config, read_environment() | more, need_token=False, need_model=False)


def _print_heading(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _print_finding(finding: Finding, secret: str = "") -> None:
    finding.show(Redactor([secret] if len(secret) >= MIN_SECRET_LENGTH else []))
