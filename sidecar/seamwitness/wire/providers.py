"""Which hosts are model providers, and which of their routes run no model."""

import re

_HOSTS = frozenset(
    {
        "aiplatform.googleapis.com",
        "api.ai21.com",
        "api.anthropic.com",
        "api.cerebras.ai",
        "api.cohere.ai",
        "api.cohere.com",
        "api.deepinfra.com",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.githubcopilot.com",
        "api.groq.com",
        "api.minimax.io",
        "api.mistral.ai",
        "api.moonshot.ai",
        "api.moonshot.cn",
        "api.openai.com",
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
        "ollama.com",
        "open.bigmodel.cn",
        "openrouter.ai",
        "router.huggingface.co",
    }
)
# Never a whole cloud suffix: anyone can serve their own bytes from under amazonaws.com,
# googleapis.com or azure.com. Gateways and hosts of customers' own code are left out likewise.
_REGIONAL_HOSTS = re.compile(
    r"""[a-z]{2} \.api\.openai\.com
    | [a-z0-9-]+ \. (?:openai|cognitiveservices|services\.ai) \.azure\.com
    | bedrock-runtime (?:-fips)? \. [a-z]{2} (?:-[a-z]+){1,2} -\d \.amazonaws\.com
    | [a-z]+-[a-z]+\d+ -aiplatform\.googleapis\.com""",
    re.VERBOSE,
)

# Each route stands for itself and for everything below it.
_HOUSEKEEPING = {
    "api.anthropic.com": ("/api", "/v1/files", "/v1/models", "/v1/oauth"),
    "console.anthropic.com": ("/v1/oauth",),
    "platform.claude.com": ("/v1/oauth",),
    "api.openai.com": ("/v1/files", "/v1/models", "/v1/traces/ingest", "/v1/uploads"),
    "auth.openai.com": ("/oauth",),
    "ab.chatgpt.com": ("/otlp",),
    "chatgpt.com": ("/backend-api/codex/models", "/backend-api/plugins/export"),
    "generativelanguage.googleapis.com": ("/upload/v1beta/files", "/v1beta/files"),
}
# A server may resolve dot segments and escapes to a route that does run a model.
_PLAIN_PATH = re.compile(r"(?:/[\w-][\w.-]*+)++/?", re.ASCII)


def is_provider(host: str) -> bool:
    """Whether replies from this host come from a model provider, and not from the agent."""
    host = _name(host)
    return host in _HOSTS or _REGIONAL_HOSTS.fullmatch(host) is not None


def is_housekeeping(host: str, path: str) -> bool:
    return housekeeping_route(host, path) is not None


def housekeeping_route(host: str, path: str) -> str | None:
    path = path.partition("?")[0]
    for route in _HOUSEKEEPING.get(_name(host), ()):
        if f"{path}/".startswith(f"{route}/") and _PLAIN_PATH.fullmatch(path):
            return f"{route}/*"
    return None


def _name(host: str) -> str:
    return host.lower().removesuffix(".")
