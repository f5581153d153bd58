"""How providers, gateways and local servers word each cause of a refusal."""

from .faults import Kind


def _words(*patterns: str) -> str:
    """Not compiled, as most starts never meet a refusal."""
    return "(?i)" + "|".join(patterns)


_KEY = r"(api[ _-]?key|subscription key|(security|bearer|access|auth) token|credentials?)"
_MODEL = r"model\b(?! param)\W{1,3}([\w./:@-]{1,100}\W{1,3})?"  # with or without its name
_TOOLS = r"(tools?|functions?)([ _](use|call(s|ing)?))?"
_PROMPT = r"(prompt|inputs?|messages|conversation)"

# The first row that matches is the cause.
WORDINGS = {
    Kind.BAD_CALL: _words(
        r"tool_use_failed|tool call validation failed|failed to call a function|malformed_function_call",
        r"(error parsing|failed to (parse|generate)) tool[ _]call|invalid[ _]tool[ _]generation|output_parse_failed",
        r"invalid sequence as part of tooluse|but model called a tool",
    ),
    Kind.TOO_LONG: _words(
        rf"context[ _]?(length|window|size|limit)|{_PROMPT} (is |are )?too long|maximum (prompt|input|model) length",
        r"maximum number of tokens|max_model_len|model token limit|reduce the length|request[ _]too[ _]large",
        r"too[ _]many[ _](prompt|input)[ _]tokens|range of input length|tokens in the prompt|too large for model",
        rf"\b{_PROMPT} ((tokens?|length|count|of|\d+) ){{0,4}}exceeds? (the )?(max|limit|configured)",
        r"`inputs` (must have less|tokens \+)|(上下文|输入).{0,8}(过长|超长|超过)",
    ),
    Kind.NO_TOOLS: _words(
        rf"(not|n\\?'t) support (parameters)?\W{{0,5}}{_TOOLS}\b|that support tool use",
        rf"\b{_TOOLS}\W{{1,3}}((is|are) )?(not (supported|enabled|available)|unsupported)",
        r"(unsupported param(eter)?|unrecognized request arguments? supplied)\W{1,4}tools\b(?![.\[])",
        r"enable-auto-tool-choice|tools param requires --jinja|不支持.{0,4}(工具|函数)",
    ),
    Kind.CREDIT: _words(
        r"insufficient[ _](account |user_)?(quota|balance|credits?|funds)|credit (balance|limit)|balance is insuff",
        r"exceeded[ _](your )?current[ _]quota|budget[ _](has been )?exceeded|key limit exceeded",
        r"(out of|no|more|any|available|enough|purchase|included) credits",
        r"(credits|free tier).{0,20} (are|ha(s|ve) been) (depleted|exhausted)",
        r"spend(ing)?[ _](limit|cap)|api usage limits?|billing[ _](hard[ _]limit|not[ _]active|error|disabled|details)",
        r"arrearage|payment required|[余配]额不足|额度(不足|已用尽)",
    ),
    Kind.KEY: _words(
        rf"(invalid|incorrect|wrong|missing|valid|expired|\bno)[ _](x-)?{_KEY}|invalid token\b(?! (id|count))",
        rf"{_KEY}[ _](included in the request )?(is |was |has (been )?)?(not valid|invalid|expired|revoked|disabled)",
        r"authentication[ _](error|fail)|authorization failed|not authenticated|\bunauthorized\W*$",
        r"reported as leaked|unregistered callers",
    ),
    Kind.MISSING: _words(
        r"model[ _]not[ _](found|exist|available|supported)|(invalid|unknown|unsupported|no such)[ _]model\b(?! param)",
        r"not a valid model|api model names|model identifier is invalid|deploymentnotfound|no models loaded",
        r"model\b.{0,120}(does not exist|is not found|decommissioned|end of (its )?life)|have access to (the )?model",
        rf"(?<!this )\b{_MODEL}(is |was |has been )?(not (found|available|supported)|deprecated|retired)|模型不存在",
    ),
    Kind.STALE_REASONING: _words(
        r"signature|encrypted[ _]content|thinking.{0,40}blocks?|reasoning_(content|details)",
        r"messages.{0,80}reasoning\b",
    ),
    Kind.THINKING_LEVEL: _words(r"reasoning[ ._]?effort|\beffort\b|support.{0,20}(thinking|reasoning)"),
    Kind.DECLINED: _words(
        r"content[ _](filter|management policy|policy|exists risk)|flagged|data_?inspection_?failed|敏感内容"
    ),
    Kind.BUSY: _words(r"rate[ _]limit[ _](exceeded|reached)|too many requests|throttlingexception|capacity exceeded"),
}
# Not as a field with its value: that is a server quoting the whole request over some other fault.
OUTPUT_CAP = _words(r"""max_?(completion_|output_?|new_)?tokens(?!\\?["']: ?\d)""", r"\d in the (completion|output)")
DELAY = _words(
    r"(?:retry[ _-]?(?:delay|after(?:[ _-]?(?:seconds|(?P<ms>ms)))?|in)|(?:try again|resets?) (?:in|after)|\bwait)"
    r"(?: about| for)?\W{1,6}(?!\d{4}-)(?P<time>\d+(?:\.\d+)? ?(?:[a-z]+ ?\d+(?:\.\d+)? ?){0,2}[a-z]*)"
)
MINUTE_LIMIT = _words(r"request too large.{0,300}?\blimit:? (\d{1,9}), requested:? (\d{1,9})")
# As in `tools.3.custom.input_schema`, `tools[3].function.parameters` and Gemini's `function_declarations[3]`.
TOOL_BY_INDEX = _words(
    r"(?:function_?declarations|tools)\W{1,4}(\d{1,4})\W{1,6}(?:(?:custom|function|toolspec)\W{1,6})?"
    r"(?:input_?schema|parameters|name|description)"
)
TOOL_BY_NAME = _words(r"(?:schema|parameters) (?:for|of|in) (?:the )?(?:function|tool)\W{1,3}([\w-]{1,64})")
TOOL_LIMIT = _words(r"\btools\W.{0,60}?maximum (?:number of items is|length) (\d{1,4})")
MISTRAL_RULES = _words(
    r"unexpected role \W{1,2}user\W{1,2} after role \W{1,2}tool", r"tool call id .{0,120}length of 9"
)
