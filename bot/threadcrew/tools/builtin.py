"""The list of built-in tools that need no engine, and three of them: `checkout`, `exec` and `ask_user`."""

from dataclasses import replace

from pydantic import Field

from threadcrew.config.settings import Settings
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_EXEC_SECONDS
from threadcrew.core.llm.models import Models

from .filesystem import file_tools, search_tools
from .paging import page_bytes
from .web import web_tools

MAX_CHOICES = 10


class Checkout(ToolArguments):
    """Bring a git repository into a folder of your working directory. Your changes to it are sent as a patch with
    your reply. git push does not work."""

    repo: str = Field(description="A public https URL")
    ref: str | None = Field(None, description="A branch, tag, commit, pr/42, or run/3 for that run's result")


class Exec(ToolArguments):
    """Run a bash command in your working directory. Each call is a new shell, and background processes end with it."""

    command: str
    timeout: float | None = Field(None, description=f"Seconds, at most {MAX_EXEC_SECONDS}")


class AskUser(ToolArguments):
    """Ask the person who gave you the task, and wait for the answer. Only when you cannot go on without it."""

    question: str
    choices: list[str] | None = Field(None, description="Short answers to show as buttons")


async def check_out_repo(ctx: ToolContext, args: Checkout) -> str:
    return await ctx.checkout(args.repo.strip().strip("<>"), (args.ref or "").strip() or None)


async def run_command(ctx: ToolContext, args: Exec) -> str:
    if not args.command.strip():
        raise Refusal("command is empty.")
    if not ctx.session.sandboxed:
        ctx.call.require_approval(args.command)
    timeout = args.timeout if args.timeout and 0 < args.timeout < MAX_EXEC_SECONDS else MAX_EXEC_SECONDS
    result = await ctx.workdir.execute(args.command, timeout, page_bytes(ctx))
    ending = f"Timed out after {timeout:g} s" if result.exit_code is None else f"Exit code {result.exit_code}"
    return "\n".join(filter(None, [result.news and f"[{result.news}]", result.output.rstrip(), f"[{ending}]"]))


async def ask_user(ctx: ToolContext, args: AskUser) -> str:
    choices = list(dict.fromkeys(filter(None, map(str.strip, args.choices or ()))))
    if not args.question.strip():
        raise Refusal("question is empty.")
    if len(choices) > MAX_CHOICES:
        raise Refusal(f"Offer at most {MAX_CHOICES} choices.")
    return ctx.call.ask(args.question, choices)


def builtin_tools(settings: Settings, models: Models) -> list[Tool]:
    """Return the tools for files, repositories, commands, the web and questions."""
    checkout_tool = define_tool("checkout", Checkout, check_out_repo, group="runtime", repeatable=True)
    if settings.repos:
        names = f" Repositories that you can give by name: {', '.join(settings.repos)}."
        spec = replace(checkout_tool.spec, description=checkout_tool.spec.description + names)
        spec.parameters["properties"]["repo"]["description"] += " or a name"
        checkout_tool = replace(checkout_tool, spec=spec)
    return [
        *file_tools(),
        *search_tools(),
        checkout_tool,
        define_tool(
            "exec",
            Exec,
            run_command,
            group="runtime",
            lean=LeanForm({"command": ""}, "Run a bash command.", ("child",)),
        ),
        *web_tools(settings.tools.web.search, models),
        define_tool("ask_user", AskUser, ask_user, repeatable=True, usable=lambda agent, session: session.depth > 0),
    ]
