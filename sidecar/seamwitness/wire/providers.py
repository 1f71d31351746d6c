"""Which hosts are model providers, and which of their routes run no model."""

import re

NOT_BILLED = frozenset({*range(300, 408), *range(409, 499), 503, 529})
"""Statuses. After any other error, as a gateway's time-out, the model may have run."""
_HOSTS = frozenset(
    {
        "api.ai21.com",
        "api.anthropic.com",
        "api.business.githubcopilot.com",
        "api.cerebras.ai",
        "api.cohere.ai",
        "api.cohere.com",
        "api.deepinfra.com",
        "api.deepseek.com",
        "api.enterprise.githubcopilot.com",
        "api.fireworks.ai",
        "api.githubcopilot.com",
        "api.groq.com",
        "api.individual.githubcopilot.com",
        "api.minimax.io",
        "api.mistral.ai",
        "api.moonshot.ai",
        "api.moonshot.cn",
        "api.perplexity.ai",
        "api.sambanova.ai",
        "api.together.ai",
        "api.together.xyz",
        "api.voyageai.com",
        "api.x.ai",
        "api.z.ai",
        "chatgpt.com",
        "cloudcode-pa.googleapis.com",
        "codestral.mistral.ai",
        "dashscope-intl.aliyuncs.com",
        "dashscope.aliyuncs.com",
        "generativelanguage.googleapis.com",
        "integrate.api.nvidia.com",
        "models.github.ai",
        "models.inference.ai.azure.com",
        "ollama.com",
        "open.bigmodel.cn",
        "openrouter.ai",
        "router.huggingface.co",
    }
)
# Never a whole cloud suffix: anyone can serve their own bytes from under amazonaws.com,
# googleapis.com or azure.com. Gateways and hosts of customers' own code are left out likewise.
_AWS = r"(?:-fips)? \. [a-z]{2} (?:-[a-z]+){1,2} -\d+ \. (?:amazonaws\.com | api\.aws)"
_FAMILIES = re.compile(
    rf"""(?P<openai> (?:[a-z]{{2}} \.)? api\.openai\.com)
    | (?P<azure> [a-z0-9-]+ \. (?:openai|cognitiveservices|services\.ai) \.azure\.com
        | [a-z0-9]+ \.api\.cognitive\.microsoft\.com)
    | (?P<bedrock_runtime> bedrock-(?:runtime|mantle) {_AWS})
    | (?P<bedrock_agents> bedrock-agent-runtime {_AWS})
    | (?P<bedrock> bedrock {_AWS})
    | (?P<vertex> (?:[a-z]+-[a-z]+\d+ -)? aiplatform (?:\.mtls)? \.googleapis\.com
        | aiplatform \. [a-z0-9-]+ \.rep\.googleapis\.com)""",
    re.VERBOSE,
)


def _under(prefixes: tuple[str, ...], *routes: str) -> tuple[str, ...]:
    return tuple(prefix + route for prefix in prefixes for route in routes)


_FILES = ("/v1/files", "/v1/models")
_OPENAI = (
    "/assistants",
    "/containers",
    "/conversations",
    "/files",
    "/models",
    "/realtime/client_secrets",
    "/realtime/sessions",
    "/realtime/transcription_sessions",
    "/threads",
    "/uploads",
    "/vector_stores",
)
_CODE_ASSIST = (
    "fetchAdminControls",
    "getCodeAssistGlobalUserSetting",
    "listExperiments",
    "loadCodeAssist",
    "onboardUser",
    "recordCodeAssistMetrics",
    "retrieveUserQuota",
    "setCodeAssistGlobalUserSetting",
)
# By host or family. A route stands for itself and for everything below it, and `*` for one
# segment. A model API's own route outranks these, such as the one that fills a cache.
_HOUSEKEEPING = {
    "api.anthropic.com": ("/api", "/v1/oauth", "/v1/skills", *_FILES),
    "console.anthropic.com": ("/v1/oauth",),
    "platform.claude.com": ("/v1/oauth",),
    "openai": ("/v1/traces/ingest", *_under(("/v1",), *_OPENAI)),
    "auth.openai.com": ("/oauth",),
    "ab.chatgpt.com": ("/otlp",),
    "chatgpt.com": ("/backend-api/codex/models", "/backend-api/plugins/export"),
    "azure": _under(("/openai", "/openai/v1"), *_OPENAI),
    "api.cohere.ai": ("/v1/check-api-key", "/v1/datasets", "/v1/detokenize", "/v1/tokenize"),
    "api.cohere.com": ("/v1/check-api-key", "/v1/datasets", "/v1/detokenize", "/v1/tokenize"),
    "api.groq.com": _under(("/openai",), *_FILES),
    "api.mistral.ai": _FILES,
    "api.together.ai": _FILES,
    "api.together.xyz": _FILES,
    "api.x.ai": ("/v1/tokenize-text", *_FILES),
    "ollama.com": ("/api/me", "/api/show"),
    "generativelanguage.googleapis.com": (
        *_under(("/v1", "/v1alpha", "/v1beta"), "/auth_tokens", "/batches/*:cancel"),
        *_under(("/v1", "/v1alpha", "/v1beta"), "/cachedContents", "/files", "/files:register"),
        *_under(("/upload/v1", "/upload/v1alpha", "/upload/v1beta"), "/files"),
    ),
    "cloudcode-pa.googleapis.com": _under(("/v1internal:",), *_CODE_ASSIST),
    "vertex": _under(
        ("/v1/projects/*/locations/*", "/v1beta1/projects/*/locations/*"),
        "/batchPredictionJobs/*:cancel",
        "/cachedContents",
        "/publishers/*/models/*:fetchPredictOperation",
    ),
    "bedrock": (
        "/foundation-models",
        "/guardrails",
        "/inference-profiles",
        "/listTagsForResource",
        "/model-invocation-job/*/stop",
        "/tagResource",
        "/untagResource",
    ),
    "bedrock_agents": ("/agents/*/agentAliases/*/memories", "/sessions", "/tags"),
}
# A server may resolve dot segments and escapes to a route that does run a model, and Google reads
# what follows a colon as a verb.
_SEGMENT = r"[\w-][\w.-]*+"


def _pattern(route: str) -> re.Pattern[str]:
    below = "" if ":" in route else f"(?:/{_SEGMENT})*+/?"
    return re.compile(re.escape(route).replace(r"\*", _SEGMENT) + below, re.ASCII)


_PATTERNS = {
    host: [(route if ":" in route else f"{route}/*", _pattern(route)) for route in routes]
    for host, routes in _HOUSEKEEPING.items()
}


def is_provider(host: str) -> bool:
    """Whether replies from this host come from a model provider, and not from the agent."""
    host = _name(host)
    return host in _HOSTS or _FAMILIES.fullmatch(host) is not None


def housekeeping_route(host: str, path: str) -> str | None:
    path, host = path.partition("?")[0], _name(host)
    family = _FAMILIES.fullmatch(host)
    routes = _PATTERNS.get((family and family.lastgroup) or host, ())
    return next((route for route, pattern in routes if pattern.fullmatch(path)), None)


def _name(host: str) -> str:
    return host.lower().removesuffix(".")
