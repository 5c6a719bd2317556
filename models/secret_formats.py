"""Secrets that their own format identifies: vendors' tokens and private keys.

To stay linear, a pattern either has a bounded length, or cannot fail after an unbounded repetition, or cannot
start again inside that repetition.
"""

import re
from collections.abc import Iterator
from functools import cache

type SecretSpan = tuple[int, int, str]  # start, end, type

_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-fA-F]"
_BASE64 = "[A-Za-z0-9+/=]"
_BASE64URL = r"[\w-]"
# For a prefix that also starts ordinary identifiers, which rarely mix digits and upper case.
_MIXED = r"(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Z])"

# Type, literal prefixes, and the pattern of what follows a prefix.
_TOKEN_FORMATS = (
    ("1password-token", "ops_eyJ", r"[\w+/=-]{40,}"),
    ("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    ("airtable-token", "pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64}}"),
    ("alibaba-key", "LTAI", f"{_ALNUM}{{12,}}"),
    ("anthropic-key", "sk-ant-", f"{_BASE64URL}{{20,}}"),
    ("artifactory-token", "AKCp cmVmdGtu", f"{_ALNUM}{{50,}}"),
    ("atlassian-token", "ATATT3 ATCTT3 ATBB", r"[\w=-]{28,}"),
    ("aws-key", "AKIA ASIA ABIA ACCA", rf"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    ("aws-key", "ABSK bedrock-api-key- IQoJb3JpZ2lu FwoGZXIvYXdz", f"{_BASE64}{{60,}}"),
    ("brevo-key", "xkeysib- xsmtpsib-", f"{_BASE64URL}{{64,}}"),
    ("buildkite-token", "bkua_", f"{_ALNUM}{{40,}}"),
    ("cerebras-key", "csk-", f"{_ALNUM}{{40,}}"),
    ("circleci-token", "CCIPAT_ CCIPRJ_", r"\w{40,}"),
    ("crates-token", "cio", rf"{_MIXED}{_ALNUM}{{32}}(?![\w+/=-])"),
    ("databricks-token", "dapi", rf"{_HEX}{{32}}(?:-\d)?"),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", f"{_HEX}{{64}}"),
    ("docker-token", "dckr_pat_ dckr_oat_", f"{_BASE64URL}{{20,}}"),
    ("doppler-token", "dp.", rf"(?:pt|st|sa|ct|scim|audit)\.(?:[\w-]{{1,35}}\.)?{_ALNUM}{{40,}}"),
    ("dropbox-token", "sl.", r"(?:u\.)?[\w=-]{130,}"),
    ("figma-token", "figd_", f"{_BASE64URL}{{38,}}"),
    ("fly-token", "fo1_ fm1r_ fm1a_ fm2_", r"[\w+/=-]{40,}"),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_", rf"{_ALNUM}{{20,}}"),
    ("github-token", "github_pat_", rf"{_ALNUM}{{20}}\w*"),
    (
        "gitlab-token",
        "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glsoat- glimt- glagent- GR1348941",
        r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9})?",
    ),
    ("google-key", "AIza", f"{_BASE64URL}{{30,}}"),
    ("google-token", "GOCSPX- ya29. 1//0", r"(?:c\.)?[\w-]{24,}"),
    ("grafana-token", "glsa_ glc_ eyJrIjoi", r"[\w+/=]{32,}"),
    ("groq-key", "gsk_", f"{_ALNUM}{{40,}}"),
    ("heroku-key", "HRKU-", f"{_BASE64URL}{{36,}}"),
    ("huggingface-token", "hf_ api_org_", f"{_ALNUM}{{30,}}"),
    ("langsmith-key", "lsv2_pt_ lsv2_sk_", r"\w{32,}"),
    ("linear-key", "lin_api_ lin_oauth_", f"{_ALNUM}{{32,}}"),
    ("mapbox-token", "sk.eyJ", r"[\w.-]{40,}[\w-]"),
    ("netlify-token", "nfp_", f"{_ALNUM}{{36,}}"),
    ("newrelic-key", "NRAK- NRII-", f"{_BASE64URL}{{27,}}"),
    ("notion-token", "ntn_ secret_", f"{_ALNUM}{{43,}}"),
    ("npm-token", "npm_", f"{_ALNUM}{{36,}}"),
    ("nuget-key", "oy2", rf"[a-z0-9]{{43}}(?!{_ALNUM})"),
    ("nvidia-key", "nvapi-", f"{_BASE64URL}{{60,}}"),
    ("openai-key", "sk-proj- sk-svcacct- sk-admin-", f"{_BASE64URL}{{20,}}"),
    ("openrouter-key", "sk-or-v1-", f"{_ALNUM}{{32,}}"),
    ("perplexity-key", "pplx-", f"{_ALNUM}{{40,}}"),
    ("pinecone-key", "pcsk_", r"\w{50,}"),
    ("planetscale-token", "pscale_tkn_ pscale_pw_ pscale_oauth_", f"{_BASE64URL}{{32,}}"),
    ("postman-key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{34}}"),
    ("pulumi-token", "pul-", f"{_HEX}{{40}}"),
    ("pypi-token", "pypi-Ag", f"{_BASE64URL}{{48,}}"),
    ("render-key", "rnd_", f"{_MIXED}{_ALNUM}{{28,}}"),
    ("replicate-token", "r8_", f"{_ALNUM}{{35,}}"),
    ("resend-key", "re_", f"{_MIXED}{_ALNUM}{{8}}_{_ALNUM}{{24,}}"),
    ("rubygems-key", "rubygems_", f"{_HEX}{{48}}"),
    ("sendgrid-key", "SG.", r"[\w-]{16,32}\.[\w-]{32,}"),
    ("sentry-token", "sntrys_ sntryu_", r"[\w+/=]{60,}"),
    ("shopify-token", "shpat_ shpca_ shppa_ shpss_", f"{_HEX}{{32,}}"),
    ("slack-token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxc- xoxe- xapp-", r"\d[\w-]{16,}"),
    ("sonar-token", "squ_ sqp_ sqa_", f"{_HEX}{{40}}"),
    ("square-token", "sq0atp- sq0csp-", f"{_BASE64URL}{{22,}}"),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_", f"{_ALNUM}{{16,}}"),
    ("stripe-key", "whsec_", f"{_BASE64}{{24,}}"),
    ("supabase-key", "sbp_ sb_secret_", rf"(?=[\w-]{{0,40}}[\dA-Z]){_BASE64URL}{{30,}}"),
    ("tailscale-key", "tskey-", rf"{_MIXED}{_BASE64URL}{{24,}}"),
    ("tavily-key", "tvly-", f"(?:dev-|prod-)?{_ALNUM}{{32,}}"),
    ("twilio-key", "SK", rf"[0-9a-f]{{32}}(?!{_ALNUM})"),
    ("vault-token", "hvs. hvb. hvr.", f"{_MIXED}{_BASE64URL}{{24,}}"),
    ("xai-key", "xai-", f"{_ALNUM}{{60,}}"),
    ("api-key", "sk- sk_", rf"(?:[a-zA-Z]{{1,8}}[-_])?(?:{_ALNUM}{{20}}|{_MIXED}[\w-]{{32}})[\w-]*"),
)

_KEY_ARMOR = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_LINE_BREAK = (
    r"""(?:[\s"',>#]|\\{1,2}[nr]){1,80}+"""  # also within a string literal, a quotation or a comment
)
_KEY_HEADER = rf"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{1,100}}+{_LINE_BREAK}"
_KEY_LINES = rf"{_BASE64}{{16,}}+(?:{_LINE_BREAK}{_BASE64}{{16,}}+)*+"
_KEY_END = rf"(?:{_LINE_BREAK}{_BASE64}{{1,15}}+){{0,2}}(?:{_LINE_BREAK})?-{{4,5}} ?END {_KEY_ARMOR}"
_KEY_TAIL = rf"{_KEY_LINES}(?:{_KEY_END}|{_LINE_BREAK}{_BASE64}{{0,15}}(?<==))?"
_BOUNDARY = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%20|%3D))"

# Type, keyword, and a pattern whose first group is the secret.
_OTHER_FORMATS = (
    (
        "private-key",
        "PRIVATE KEY",
        rf"(-{{4,5}} ?BEGIN {_KEY_ARMOR}(?:{_LINE_BREAK})?(?:{_KEY_HEADER}){{0,4}}{_KEY_TAIL})",
    ),
    # The end of a key. The second branch consumes other base64 lines, so that they are scanned once.
    ("private-key", "PRIVATE KEY", rf"({_KEY_LINES}{_KEY_END})|{_KEY_LINES}"),
    # A key without its armor: PKCS #1, PKCS #8, SEC 1 and OpenSSH, then base64-encoded PEM.
    ("private-key", "IBAAK", rf"(MII{_BASE64}{{2}}[AQgw]IBAAK{_KEY_TAIL})"),
    ("private-key", "IBADANBg", rf"(MII{_BASE64}{{2}}[AQgw]IBADANBg{_KEY_TAIL})"),
    *(
        ("private-key", prefix, f"({prefix}{_KEY_TAIL})")
        for prefix in (
            "MIGHAgEAMB",
            "MC4CAQAwBQ",
            "MHcCAQEEI",
            "b3BlbnNzaC1rZXktdjE",
            "LS0tLS1CRUdJTiBQUklWQVRF",
            "LS0tLS1CRUdJTiBSU0EgUFJJVkFURS",
            "LS0tLS1CRUdJTiBFQyBQUklWQVRF",
            "LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZBVEU",
        )
    ),
    ("private-key", "Private-Lines: ", rf"Private-Lines: \d{{1,3}}\s{{1,2}}({_KEY_TAIL})"),  # PuTTY
    ("jwt", "eyJ", _BOUNDARY + r"(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]{8,}+){0,2})"),
    ("azure-secret", "Q~", _BOUNDARY + r"([\w~.-]{3}\dQ~[\w~.-]{31,34})"),
    ("discord-webhook", "/api/webhooks/", r"/api/webhooks/\d{17,20}/([\w-]{60,})"),
    ("mailchimp-key", "-us", _BOUNDARY + r"([0-9a-f]{32}-us\d{1,2})(?![\w-])"),
    ("slack-webhook", "hooks.slack.com/", r"hooks\.slack\.com/[a-z]{1,12}/(T[A-Z0-9]{5,12}/[\w/]{24,})"),
    ("telegram-token", ":AA", r"(?<!\d)(\d{8,10}:AA[\w-]{32,})"),
    ("terraform-token", ".atlasv1.", rf"({_ALNUM}{{14}}\.atlasv1\.[\w=-]{{60,}})"),
)

_PREFIXES = [(name, prefix, body) for name, prefixes, body in _TOKEN_FORMATS for prefix in prefixes.split()]
_MIN_TOKEN_CHARACTERS = 16  # of every format above, with its prefix; ordinary prose has no word this long


def has_long_word(text: str) -> bool:
    """A quick precondition of `find_formatted_secrets`."""
    return max(map(len, text.split(" "))) >= _MIN_TOKEN_CHARACTERS


def find_formatted_secrets(text: str) -> Iterator[SecretSpan]:
    """Yield the spans in order of precedence. They can overlap."""
    for secret_type, prefix, body in _PREFIXES:
        if prefix in text:
            for match in _compile_token_pattern(prefix, body).finditer(text):
                yield match.start(), match.end(), secret_type
    for secret_type, keyword, pattern in _OTHER_FORMATS:
        if keyword in text:
            for match in re.finditer(pattern, text, re.ASCII):
                if match[1]:
                    yield match.start(1), match.end(1), secret_type


@cache
def _compile_token_pattern(prefix: str, body: str) -> re.Pattern[str]:
    """A token starts a word, or follows an escape sequence. The leading literal makes the search fast."""
    literal = re.escape(prefix)
    boundary = rf"(?<!{_ALNUM}{literal})|(?<=\\[nrt]{literal})|(?<=%{_HEX}{{2}}{literal})"
    return re.compile(f"{literal}(?:{boundary}){body}", re.ASCII)
