"""The OpenClaw keys that threadcrew lacks, as of OpenClaw 2026.9, and what ignoring each one means."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..sections import services
from ..sections.agents import Acp, AcpLaunch, Memory, MemorySearch, Sandbox, Subagents
from ..sections.discord import Binding, ChannelRule, GuildRule, Match, ThreadBindings
from ..sections.models import Cost, ModelChoice, ModelSpec
from ..sections.tools import (
    AgentTools,
    Audio,
    Exec,
    Mcp,
    McpServer,
    Media,
    ToolRules,
    Tools,
    Transcriber,
    Web,
    WebSearch,
)
from ..values import Section
from . import schema

NOT_MISSED = "It can be removed."  # `doctor` names all keys with this remedy in one line


@dataclass(frozen=True)
class UnsupportedKey:
    """How to treat one OpenClaw key: ignore it with a note, or refuse a value that restricts access."""

    remedy: str
    restricts: Callable[[Any], object] = lambda _: False  # whether ignoring this value would widen access
    warn: bool = False
    is_minor: Callable[[Any], bool] = lambda _: False  # whether this value is unlikely to be missed


def get_nested(value: Any, *path: str) -> Any:
    """Return the value at `path` in unvalidated data, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _is_off(value: Any) -> bool:
    return not value or get_nested(value, "enabled") is False or get_nested(value, "every") == "0m"


def _has_only(value: Any, *names: str) -> bool:
    return isinstance(value, dict) and value.keys() <= set(names)


def _loads_no_plugin(plugins: Any) -> bool:
    """Whether it loads none but OpenClaw's own for Discord."""
    return _is_off(plugins) or (_has_only(plugins, "entries") and _has_only(plugins["entries"], "discord"))


# Ignored keys whose effect people would miss, in whichever section they stand.
_MISSED = {
    "heartbeat": "No agent wakes by itself. For regular work, use schedules.",
    "cron": "OpenClaw's jobs do not run. Add them under schedules, or with /schedule add.",
    "browser": "Agents have no browser. They read pages with web_fetch.",
    "broadcast": "One agent answers each message.",
    "messages": "Its prefixes, reactions, queueing and mention patterns do not apply.",
    "responsePrefix": "Answers have no prefix.",
    "ackReaction": "This reaction is not used.",
    "autoThread": "A message gets no thread of its own. /subagents spawn can open one.",
    "imageModel": "Pictures go to the agent's own model.",
    "modelByChannel": "Bind the channel to an agent that has that model.",
    **dict.fromkeys(("tts", "talk", "voice"), "The bot does not speak, and joins no voice channel."),
    **dict.fromkeys(("groupChat", "mentionPatterns"), "No pattern of words counts as a mention."),
    **dict.fromkeys(("elevated", "elevatedDefault"), "sandbox.mode alone decides where commands run."),
    **dict.fromkeys(("imageGenerationModel", "mediaModels"), "No model generates pictures or other media."),
}
_MINOR = UnsupportedKey(NOT_MISSED)


def _ignored(names: str) -> dict[str, UnsupportedKey]:
    return {
        name: UnsupportedKey(_MISSED[name], is_minor=_is_off) if name in _MISSED else _MINOR for name in names.split()
    }


def _restricts_commands(commands: Any) -> bool:
    members = get_nested(commands, "allowFrom", "discord")
    members = get_nested(commands, "allowFrom", "*") if members is None else members
    return isinstance(members, list) and "*" not in members


def _restricts_sending(session: Any) -> bool:
    rules = get_nested(session, "sendPolicy", "rules")
    denials = [rule for rule in rules if get_nested(rule, "action") == "deny"] if isinstance(rules, list) else []
    here = any(get_nested(rule, "match", "channel") in (None, "discord") for rule in denials)
    return here or get_nested(session, "sendPolicy", "default") == "deny"


def _restricts_exec(rules: Any) -> bool:
    by_list = get_nested(rules, "security") == "allowlist" or get_nested(rules, "mode") in ("allowlist", "ask", "auto")
    return by_list or get_nested(rules, "ask") == "always"


_APPROVE = 'Set sandbox.mode to "off", so that every command waits for approval, or deny exec; then remove it.'
_SKILLS = UnsupportedKey(
    "Every skill in the agent's workspace is listed; move out those it should not have.", warn=True
)
_CONTEXT = UnsupportedKey(
    "The model sees quoted and recent messages from anyone in the channel. Lower historyLimit, then remove it.",
    lambda value: value != "all",
)
_MENTIONS = UnsupportedKey("Where requireMention is false, the bot answers these messages too.", warn=True)
_PLACE = {"ignoreOtherMentions": _MENTIONS}
_PER_MODEL = UnsupportedKey("Give this model a provider of its own if it needs one.", warn=True)
_THREADS = UnsupportedKey("Any run may be given a thread; deny the bot Create Public Threads to prevent it.")

_AGENT = _ignored(
    """utilityModel decisionModel contextInjection bootstrapMaxChars bootstrapTotalMaxChars experimental
    embeddedAgent embeddedPi fastModeDefault verboseDefault toolProgressDetail reasoningDefault contextLimits humanDelay
    typingMode heartbeat memorySearch tts skillsLimits groupChat agentRuntime contextTokens"""
) | {
    "skills": _SKILLS,
    "modelPolicy": UnsupportedKey("Use limits.models, for all agents.", lambda value: get_nested(value, "allow")),
}

_TOOLS = _ignored("codeMode swarm elevated github fs loopDetection message") | {
    "byProvider": UnsupportedKey("Give that model an agent of its own, with narrower tools; then remove it.", bool),
    "sandbox": UnsupportedKey(
        "Move its lists to tools.allow and tools.deny, or to tools.subagents.tools.",
        lambda value: get_nested(value, "tools", "allow") or get_nested(value, "tools", "deny"),
    ),
}

_ACCOUNT = _ignored(
    """name capabilities markdown configWrites defaultTo mentionPatterns dmHistoryLimit dms textChunkLimit streaming
    heartbeatVisibility healthMonitor responsePrefix mediaMaxMb replyToMode joinIntro commands applicationId
    activities botLoopProtection dangerouslyAllowNameMatching mentionAliases suppressEmbeds maxLinesPerMessage
    thread dm agentComponents slashCommand intents voice pluralkit ackReaction ackReactionScope activity status
    autoPresence activityType activityUrl inboundWorker retry ui chunkMode streamMode blockStreaming draftChunk
    blockStreamingCoalesce eventQueue"""
) | {
    "heartbeat": _MINOR,  # here it only says how one is shown
    "actions": UnsupportedKey(
        'For messages and search, put "message" in tools.deny. For threads, deny the bot Create Public Threads too. '
        "Then remove it.",
        # An agent has none of the other actions.
        lambda value: any(get_nested(value, name) is False for name in ("messages", "search", "threads")),
    ),
    "contextVisibility": _CONTEXT,
    "execApprovals": UnsupportedKey("The application's owner approves commands, and those in tools.exec.approvers."),
    "proxy": UnsupportedKey("Set HTTPS_PROXY instead.", warn=True),
}

_TRANSCRIBER = _ignored(
    "type args capabilities profile preferredProfile prompt maxChars maxBytes timeoutSeconds providerOptions deepgram"
) | {
    "command": UnsupportedKey("Transcription needs an OpenAI-compatible server; give its baseUrl.", warn=True),
    **dict.fromkeys(
        ("headers", "request"), UnsupportedKey("Set headers on the provider that the entry names.", warn=True)
    ),
}

UNSUPPORTED_KEYS: Mapping[type[Section], Mapping[str, UnsupportedKey]] = {
    schema.ConfigFile: _ignored(
        """meta wizard diagnostics logging update telemetry browser ui secrets auth accessGroups nodeHost worktreeRoot
        worktreeAcceleration security broadcast attachments messages tts approvals cron transcripts discovery talk
        gateway cloudWorkers desktop surfaces audio media web canvasHost cli"""
    )
    | {
        "plugins": UnsupportedKey("No plugin is loaded. Add tools through mcp.servers.", is_minor=_loads_no_plugin),
        "skills": UnsupportedKey(
            "Only skills in an agent's own folders are listed, without these settings.",
            is_minor=lambda value: _is_off(value) or _has_only(value, "install"),
        ),
        "commands": UnsupportedKey(
            "Whoever may talk to the bot may use its commands: list them in the server's users or roles instead.",
            _restricts_commands,
            is_minor=lambda value: (
                _has_only(value, "native", "nativeSkills", "restart", "ownerDisplay")
                and value.get("native") is not False
            ),
        ),
        "session": UnsupportedKey(
            "Each channel and DM has a session of its own; to keep the bot out of one, use guilds or dmPolicy.",
            _restricts_sending,
            is_minor=lambda value: _has_only(value, "dmScope") and value.get("dmScope") != "main",
        ),
        "proxy": UnsupportedKey(
            "Filter the bot's traffic with a firewall, then remove it.",
            lambda value: value and get_nested(value, "enabled") is not False,
        ),
    },
    schema.Models: _ignored("catalogRefresh pricing generatedBy")
    | {
        "mode": UnsupportedKey(
            "To narrow the models on offer, use limits.models.", is_minor=lambda value: value == "merge"
        )
    },
    schema.ProviderEntry: _ignored(
        """auth maxTokens contextWindow contextTokens region injectNumCtxForOpenAICompat
        agentRuntime localService authHeader request"""
    ),
    ModelSpec: _ignored("contextTokens thinkingLevelMap agentRuntime compat mediaInput metadataSource")
    | dict.fromkeys(("api", "baseUrl", "headers"), _PER_MODEL),
    Cost: _ignored("tieredPricing"),
    ModelChoice: _ignored("timeoutMs"),
    schema.ModelAlias: _ignored("agentRuntime pickerRuntimes codeMode streaming"),
    schema.AuthProfiles: _ignored("version lastGood usageStats order"),
    schema.AuthProfile: _ignored("email displayName metadata copyToAgents"),
    schema.Agents: _ignored("ownership"),
    schema.AgentEntry: _AGENT,
    schema.AgentDefaults: _AGENT
    | _ignored(
        """modelSelectionScope imageModel imageGenerationModel mediaModels voiceModel pdfModel pdfMaxMb pdfMaxPages
        silentReply repoRoot skipBootstrap skipOptionalBootstrapFiles timeFormat startupContext
        contextPruning compaction elevatedDefault blockStreamingDefault blockStreamingBreak blockStreamingChunk
        blockStreamingCoalesce mediaMaxMb imageMaxDimensionPx imageQuality typingIntervalSeconds systemAgent
        authInheritance sessionStore cliBackends envelopeTimezone envelopeTimestamp envelopeElapsed"""
    )
    | {"timeoutSeconds": UnsupportedKey("Use subagents.runTimeoutSeconds and limits.stepsPerRun.")},
    schema.Identity: _ignored("theme emoji"),
    Subagents: _ignored("delegationMode archiveAfterMinutes announceTimeoutMs requireAgentId"),
    Sandbox: _ignored("sessionToolsVisibility scope perSession workspaceRoot ssh browser prune")
    | {
        "docker": UnsupportedKey("The sandbox is bubblewrap; sandbox.network opens its network."),
        "backend": UnsupportedKey(
            "The sandbox is bubblewrap. To run commands on another machine, use workers.temporal; then remove it.",
            lambda value: value not in ("docker", "podman"),
        ),
        "workspaceAccess": UnsupportedKey(
            "Every session can read its agent's workspace. Move private files out of it, then remove the key.",
            lambda value: value == "none",
        ),
    },
    Memory: _ignored("backend citations qmd"),
    MemorySearch: _ignored(
        """sources provider model fallback remote local store chunking sync query cache experimental multimodal qmd
        rememberAcrossConversations inputType queryInputType documentInputType outputDimensionality"""
    ),
    AcpLaunch: _ignored("backend mode"),
    Acp: _ignored("dispatch backend fallbacks stream runtime"),
    Binding: _ignored("comment session")
    | {"acp": UnsupportedKey("Set cwd in the agent's runtime.acp, with one agent for each folder.", warn=True)},
    Match: _ignored("teamId"),
    schema.Channels: _ignored("modelByChannel")
    | {
        "defaults": UnsupportedKey(
            "Only its groupPolicy is read. " + _CONTEXT.remedy,
            lambda value: get_nested(value, "contextVisibility") not in (None, "all"),
        )
    },
    schema.Discord: _ACCOUNT,
    schema.AccountEntry: _ACCOUNT,
    ThreadBindings: _ignored("defaultSpawnContext ttlHours")
    | dict.fromkeys(("enabled", "spawnSessions", "spawnSubagentSessions", "spawnAcpSessions"), _THREADS),
    GuildRule: _PLACE | _ignored("slug reactionNotifications presenceEvents"),
    ChannelRule: _PLACE
    | _ignored("includeThreadStarter autoThread autoThreadName autoArchiveDuration")
    | {"skills": _SKILLS},
    **dict.fromkeys((ToolRules, AgentTools), _TOOLS | {"exec": UnsupportedKey(_APPROVE, _restricts_exec)}),
    Tools: _TOOLS
    | _ignored("links toolSearch sessions_spawn updatePlan experimental")
    | {
        "sessions": UnsupportedKey(
            'An agent reaches the runs that it started. To stop that, deny "group:sessions"; then remove it.',
            lambda value: get_nested(value, "visibility") == "self",
        )
    },
    Exec: _ignored(
        """host node pathPrepend safeBins strictInlineEval commandHighlighting grantExpiryDays safeBinTrustedDirs
        safeBinProfiles reviewer backgroundMs approvalRunningNoticeMs timeoutSeconds timeoutSec cleanupMs notifyOnExit
        notifyOnExitEmptySuccess applyPatch"""
    )
    | {
        "security": UnsupportedKey(_APPROVE, lambda value: _restricts_exec({"security": value})),
        "mode": UnsupportedKey(_APPROVE, lambda value: _restricts_exec({"mode": value})),
        "ask": UnsupportedKey(_APPROVE, lambda value: _restricts_exec({"ask": value})),
    },
    Media: _ignored("concurrency image video asyncCompletion")
    | {"models": UnsupportedKey("Put those for audio in tools.media.audio.models.", warn=True)},
    Transcriber: _TRANSCRIBER,
    Audio: _TRANSCRIBER
    | _ignored("attachments echoTranscript echoFormat preferredModel")
    | {"scope": UnsupportedKey("Voice messages are transcribed wherever the bot answers.", warn=True)},
    Web: _ignored("x_search")
    | {
        "fetch": UnsupportedKey(
            "web_fetch reaches any public address. Deny it, or use a firewall; then remove the key.",
            lambda value: (
                get_nested(value, "ssrfPolicy", "blockedHostnames")
                or get_nested(value, "ssrfPolicy", "hostnameAllowlist")
            ),
        )
    },
    WebSearch: _ignored(
        "maxResults timeoutSeconds cacheTtlMinutes openaiCodex brave perplexity grok gemini kimi firecrawl"
    ),
    services.Hooks: _ignored(
        "defaultSessionKey allowRequestSessionKey allowedSessionKeyPrefixes presets transformsDir gmail internal"
    )
    | {"path": UnsupportedKey("Webhooks are always under /hooks.", warn=True)},
    services.HookMapping: _ignored(
        """action wakeMode sessionKey sessionMode textTemplate allowUnsafeExternalContent channel model thinking
        timeoutSeconds"""
    )
    | {
        "transform": UnsupportedKey("Filter with match.event and match.payload; then remove it.", bool),
        "deliver": UnsupportedKey(
            "A result is posted unless the agent answers NO_REPLY.", lambda value: value is False
        ),
    },
    Mcp: _ignored("sessionIdleTtlMs apps"),
    McpServer: _ignored("type transport connectionTimeoutMs requestTimeoutMs supportsParallelToolCalls codex")
    | dict.fromkeys(
        ("auth", "oauth", "sslVerify", "clientCert", "clientKey", "cwd"),
        UnsupportedKey("A server gets only its command, args and env, or its url and headers.", warn=True),
    )
    | {
        "toolFilter": UnsupportedKey(
            "Name its tools as <server>__<tool> in tools.allow or tools.deny, then remove it.",
            lambda value: get_nested(value, "include") or get_nested(value, "exclude"),
        )
    },
}
