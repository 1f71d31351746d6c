"""The bounds on hostile input, and the reasons that a row gives for having no facts."""

MAX_REQUEST_BYTES = 128 << 20
MAX_VALUE_BYTES = 64 << 20
"""Of a reply's JSON value or event, and of the text and arguments gathered from a stream."""
MAX_CONTAINERS = 2_000_000
"""Parsed, an empty object takes twenty times its bytes."""
MAX_RATIO = 250
"""Past MAX_VALUE_BYTES, a reply that expands more than this is a bomb."""
MAX_TOOL_RESULTS = 10_000
"""In one request. Each may need a place in a row, and the sink serves every agent."""
MAX_TOOL_CALLS = 4096

ARGUMENTS_CHARS = 4096
EXCERPT_CHARS = 200
URL_CHARS = 2048

# Constants, so that a reason never quotes content.
BAD_ENCODING = "the content encoding could not be undone"
NOT_JSON = "not JSON, or JSON past the limits"
TOO_LARGE = "a value is past the size limit"
TOO_MANY = "too many tool calls, or changes to one"
DAMAGED = "the stream's framing is damaged"
AMBIGUOUS = "a name is given twice or in another case, so servers may read it differently"
FOREIGN_CHARSET = "its charset is not UTF-8, so servers may read it differently"
WRONG_TYPE = "a field has the wrong type"
WRONG_SHAPE = "not the shape that the API defines"
TOO_MANY_RESULTS = "too many tool results"
NO_FACTS = "the reply holds nothing that the API defines"
PARSER_FAILED = "the parser failed"
