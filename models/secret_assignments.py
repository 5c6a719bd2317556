"""Secrets that their context identifies: assigned values, and credentials in URLs and commands.

The less a context looks like an assignment, the more random its value must look.
"""

import re
from collections.abc import Iterator
from functools import cache

from recalld.models.secret_formats import SecretSpan

_MAX_NAME_CHARACTERS = 40
_MAX_INSPECTED_CHARACTERS = 256  # of an unquoted value; bounds the work per rejected match
_MIN_PASSWORD_CHARACTERS = 4
_MIN_KEY_CHARACTERS = 8
_MIN_RANDOM_CHARACTERS = 16

_KEYWORDS = ("pass", "pw", "secret", "token", "key", "credential", "auth", "contraseña", "密码")
_ASSIGNMENT = r"""(?ix)
    (?P<keyword>pass(?:w(?:or)?d|wort|phrase|code|e)?|pwd?|contraseña|密码|secret|token|key|credentials?|auth)
    (?:[_-](?:base|prod|production|live|staging|dev|test|old|new|value|b64|base64)|_?\d{1,2})?
    (?:(?:\\?["']\]?|`|\*\*)?
       (?:(?::\ (?:str|string)\ )?(?P<equals>[ \t]{0,20}(?:=>|[:?]?=(?!=))[ \t]{0,20})
         |(?P<colon>[ \t]?[:：](?!:)(?:\*\*)?[ \t]{0,20}))
      |(?P<element>>)
      |(?P<prose>(?:\ (?:for|of|to|on)(?:\ [\w.@'-]{1,30}){1,4}?)?
         \ (?:is|was|ist|es|est|(?:(?:is|was)\ )?(?:(?:set|changed|reset)\ )?to)(?:\ now|\ still)?:?\ |是)
      |(?P<space>\ ))
"""
_QUOTED_VALUE = (
    r"""[bru]?(?:\\"([^\n"]*?)\\"|"((?:[^\n"\\]|\\.)*+)"|'([^\n']*+)'|`([^\n`]*+)`|“([^\n“”]*+)”)"""
)
_UNQUOTED_VALUE = r"""(?:(?!\\n|</|[;,][\w ]{1,30}=|[;,]["'])[^\s"`，。])*+"""
_QUERY_VALUE = r"""[^\s"'`&#<>]*+"""
_END_OF_LINE = r"[ \t]{0,40}(?:[\r\n#]|\\n|\Z)"

# Each of these matches the end of what precedes the keyword.
_KEY_QUALIFIER = r"""(?x)
    (?:(?i:api|access|secret|private|licen[sc]e|encryption|signing|master|account|subscription|auth|app
         |application|client|service|admin|storage|deploy|hmac|shared|role|write|recovery)[_. -]?
      |[A-Z0-9]_|[?&])\Z
"""
_PUBLIC_QUALIFIER = r"""(?ix)
    (?:public|publishable|cache|primary|foreign|sort|partition|idempotency|routing|object|s3|redis|project|site
      |page|next|continuation|sync|cancel|cancellation|eos|bos|pad|unk|sep|cls|mask|stop)[_. -]?\Z
"""

_REFERENCE = r"""(?x)
    \$\{.*|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$env:.*|%\w+%|%\(?\w*\)?s|\{\{.*|\#?\{[\w.\[\]'"]*\}?
    |<[\w .|-]*>?
    |\[REDACTED.*|\[[A-Za-z_ -]*\]?|![A-Za-z]+|(?:~|\.{1,2})/.*|(?:/[a-z0-9_.-]+){2,}/?|[A-Z]:\\.*|[a-z0-9]+://.*
    |arn:.*|[\w./-]+\.(?:pem|key|json|txt|ya?ml|env|p12|p8|crt|pub|gpg|kdbx|md|py)|[a-z_-]+(?:/[a-z_-]+)+
    |[*xX•.…_#-]+|[\w-]{0,12}(?:\.{3}|…|\*{3,}|[xX]{4,})
    |(?i:(?:your|my|the|insert|enter|replace)[_ -][a-z_ -]*(?:key|token|secret|password|here|me))
    |[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET|PASSWORD|PASS)
"""
# Source code in the position of an unquoted value: a call, a subscript, an attribute or a variable.
_CALL = r"""(?x:
    [A-Za-z_][A-Za-z_.:]*+(?:\d{1,3}[a-z_.]++){0,2}[(\[<](?:['(\[].*|[A-Za-z_.,=]*\d{0,3}(?:[)\]>][\w.()]*)?)
)"""
_VARIABLE = r"""(?x:
    [A-Za-z_]+(?:\??\.[A-Za-z_][A-Za-z_]+\d?)+!?
    |(?i:[a-z_]*(?:_pass|password|passwd|pwd|_pw|secret|token|key))(?<![a-z]secret)
)"""
_STATEMENT_VALUE = r"[a-z_][a-z_.\d]*(?:\.\w+)?[(\[].*|[a-z]+\d?(?:_[a-z]+)+|f'.*"  # only after " = "
_NON_SECRET_WORD = r"""(?ix)
    none|null|nil|undefined|true|false|yes|empty|blank|unset|unknown|required|optional|enabled|disabled|hidden
    |string|text|bytes|number|boolean|integer|varchar|secretstr|todo|redacted|masked|same|unchanged|changed
    |expired|invalid|incorrect|wrong|missing|reset|rotated|forgotten|await|lambda|pass|password|secret|1password
    |(?:sha|md|aes|rsa|base|utf|argon|pbkdf|oauth|hs|rs|ed)-?\d{1,5}(?:id)?(?:-[a-z]+)*|\d+\+?(?:-[a-z]+)+
    |\d{4}-\d\d-\d\d
"""

# Keyword in lower case, type, and a pattern whose first group is the secret.
_CREDENTIAL_PATTERNS = (
    # The password can contain "@" and "/". A port followed by a path is not one.
    ("://", "password", r"""://[^\s:/?#"'\[]{0,100}:(?!\d{1,5}[/?#,])((?:(?!://)[^\s"`@]){0,256}+"""
     r"""(?:@[^\s"`@.,?]{0,64}(?=@)){0,4})@[\w\[/$%{<]"""),
    ("://", "token", r"://([A-Za-z0-9_-]{32,256})(?::(?:x-oauth-basic)?)?@\w"),
    ("bearer ", "token", r"(?i)\bbearer ((?=[\w.~+/|-]{0,60}\d)[\w.~+/|=-]{15,}[\w=])"),
    ("authorization", "token", r"""(?i)authorization["']?[:=] ?["']?(?:basic|bearer|token|bot|apikey) """
     r"((?-i:(?=[\w.+/-]{1,60}[\dA-Z]))[\w.~+/=-]{11,}[\w=])"),
    ("curl ", "password", r"""\s(?:-u ?|--user[ =])["']?[\w.@+-]{1,64}:(?!\d{1,5}\s)([^\s"']{4,})"""),
    ("mysql", "password", r"""\bmysql(?:dump|admin)?(?: \S{1,80}){0,10}? -p["']?([^\s"']{4,})"""),
    ("sshpass", "password", r"""\bsshpass -p ?["']?([^\s"']{4,})"""),
    ("redis-cli", "password", r"""\bredis-cli(?: \S{1,80}){0,10}? -a ["']?([^\s"']{4,})"""),
    ("docker login", "password", r"""\bdocker login(?: \S{1,80}){0,6}? -p ["']?([^\s"']{4,})"""),
    ("identified ", "password", r"(?i)\bidentified (?:with \w{1,40} )?by '([^\n']{4,})'"),
    ("sig", "token", r"(?i)[?&](?:sig|x-amz-signature|x-goog-signature)=([\w%+/=-]{32,})"),
    # An environment variable in a Kubernetes manifest.
    ("value:", "secret",
     r"""_(?:PASSWORD|SECRET|TOKEN|API_KEY|SECRET_KEY)\s{1,40}value: ["']?([^\s"']{4,})"""),
)  # fmt: skip

_ALL_KEYWORDS = {*_KEYWORDS, *(keyword for keyword, _, _ in _CREDENTIAL_PATTERNS)}

_compile = cache(re.compile)


def has_keyword(text: str) -> bool:
    """A quick precondition of `find_assigned_secrets`."""
    return any(map(text.lower().__contains__, _ALL_KEYWORDS))


def find_assigned_secrets(text: str) -> Iterator[SecretSpan]:
    lowercase = text.lower()
    for keyword, secret_type, pattern in _CREDENTIAL_PATTERNS:
        if keyword in lowercase:
            for match in _compile(pattern).finditer(text):
                if match[1] and not _is_reference(match[1]):
                    yield match.start(1), match.end(1), secret_type
    if any(map(lowercase.__contains__, _KEYWORDS)):
        offset = 0
        while assignment := _compile(_ASSIGNMENT).search(text, offset):
            offset = assignment.end("keyword")
            if span := _find_value(text, assignment):
                yield span
                offset = span[1]


def _find_value(text: str, assignment: re.Match[str]) -> SecretSpan | None:
    """Return the span of the value that follows `assignment`, if it is a secret."""
    qualifier = text[max(assignment.start() - _MAX_NAME_CHARACTERS, 0) : assignment.start()]
    syntax, start = assignment.lastgroup or "", assignment.end()
    if not (secret_type := _classify_name(qualifier, assignment["keyword"], syntax)):
        return None
    if quoted := _compile(_QUOTED_VALUE).match(text, start):
        start, end = quoted.span(quoted.lastindex or 0)
        value = text[start : min(end, start + _MAX_INSPECTED_CHARACTERS)]
        is_literal = syntax in ("equals", "colon") or (" " not in value and text[end] != "`")
    else:
        start += text.startswith(('"', "'"), start)  # an unterminated string
        pattern = _compile(_QUERY_VALUE if _compile(r"[?&][\w-]*\Z").search(qualifier) else _UNQUOTED_VALUE)
        limit = start + _MAX_INSPECTED_CHARACTERS
        end = _find_value_end(pattern, text, start, limit)
        is_variable = assignment["equals"] == "=" and assignment["keyword"].isupper()  # of the environment
        expression = _CALL if is_variable else f"{_CALL}|{_VARIABLE}"
        if assignment["equals"] == " = ":
            expression += f"|{_STATEMENT_VALUE}"
        if _compile(expression).fullmatch(text[start:end].rstrip(".,;:)}")):
            return None
        value = text[start:end].rstrip(".,;:')]}?" if syntax != "equals" else ",;:')}")
        is_literal = _is_unquoted_literal(text, assignment, qualifier, end)
        if end == limit and _is_secret(value, secret_type, is_literal=is_literal):
            return start, _find_value_end(pattern, text, start, len(text)), secret_type
        end = start + len(value)
    return (start, end, secret_type) if _is_secret(value, secret_type, is_literal=is_literal) else None


def _find_value_end(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    return match.end() if (match := pattern.match(text, start, limit)) else start


def _classify_name(qualifier: str, keyword: str, syntax: str) -> str | None:
    """Return the type of secret that the name `qualifier + keyword` denotes, if any."""
    name = keyword.lower()
    is_word_start = not qualifier[-1:].isalpha() or (keyword[0].isupper() and qualifier[-1].islower())
    if name in ("pass", "pw", "pwd", "auth", "passe"):  # also the end of "bypass", "OLDPWD" and "oauth"
        is_ordinary_word = syntax in ("prose", "space") or (syntax == "colon" and qualifier.endswith(" "))
        if name == "passe" and qualifier.lower().endswith("mot de "):
            return "password"
        if not is_word_start or (is_ordinary_word and name not in ("pw", "pwd")):
            return None
        return "token" if name == "auth" else "password"
    if name.startswith(("pass", "contra", "密")):
        return "password"
    if name == "key" and not _compile(_KEY_QUALIFIER).search(qualifier[-13:]):
        return None
    if _compile(_PUBLIC_QUALIFIER).search(qualifier[-13:]):
        return None
    return {"key": "api-key", "secret": "secret"}.get(name, "token")


def _is_unquoted_literal(text: str, assignment: re.Match[str], qualifier: str, end: int) -> bool:
    """Return whether the syntax alone shows that the value is data, and neither prose nor a variable."""
    if assignment["element"]:
        return text.startswith("</", end)
    if assignment["space"]:
        return qualifier.endswith("--") and assignment["keyword"] == "password"
    if assignment["equals"] == "=":  # an environment variable, unless it is a keyword argument
        return assignment["keyword"].isupper() or text[end - 1] not in ",)"
    if assignment["equals"] and not _compile(r"(?:\A|\n)\w*\Z").search(qualifier):
        return False  # a statement, unlike a setting in an INI file
    is_last_on_line = _compile(_END_OF_LINE).match(text, end) and text[end - 1] not in ".,;?"
    return bool(is_last_on_line) and not assignment["prose"]


def _is_secret(value: str, secret_type: str, *, is_literal: bool) -> bool:
    min_length = _MIN_PASSWORD_CHARACTERS if secret_type == "password" else _MIN_KEY_CHARACTERS
    if len(value) < min_length or _is_reference(value):
        return False
    if secret_type == "password":
        return is_literal or (len(value) >= 6 and not _is_word(value))
    if " " in value or not value.isascii():
        return False
    if is_literal and (secret_type == "secret" or any(map(str.isdigit, value))):
        return not _compile(r"[a-z]+(?:[-_.][a-z]+)+|[\d.,_-]+").fullmatch(value) or "secret" in value
    return len(value) >= _MIN_RANDOM_CHARACTERS and _is_random(value)


def _is_reference(value: str) -> bool:
    """Return whether `value` is a variable, a location, a placeholder or a description of a secret."""
    value = value[:_MAX_INSPECTED_CHARACTERS]
    return bool(_compile(_REFERENCE).fullmatch(value) or _compile(_NON_SECRET_WORD).fullmatch(value))


def _is_word(value: str) -> bool:
    """Return whether `value` consists of words, without digits, symbols or irregular case."""
    words = _compile(r"[-/'’–—,.:;()]+").split(value.strip("*_!“”\"'"))
    return all(word.isalpha() and not _is_random(word) for word in words if word)


def _is_random(value: str) -> bool:
    """Return whether the runs of digits and letters in `value` are shorter than those of words."""
    runs = _compile(r"\d+|[A-Z]?[a-z]+|[A-Z]+").findall(value)
    return len(runs) >= 4 and sum(map(len, runs)) < 4 * len(runs)
