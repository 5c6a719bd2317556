"""Formats the useful hits of a search as a prompt block within a token budget."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from posixpath import commonpath
from textwrap import shorten

from recalld.actors.common.quoting import prepend_heading
from recalld.actors.recall.prompt.excerpts import find_best_passage
from recalld.actors.recall.prompt.lines import format_label, format_line
from recalld.actors.recall.prompt.tokens import MAX_CHARS_PER_TOKEN, compute_min_tokens, count_tokens
from recalld.actors.recall.query.analysis import classify_query
from recalld.actors.recall.ranking import operational
from recalld.actors.recall.ranking.scoring import ScoredHit
from recalld.actors.recall.ranking.selection import estimate_usefulness, repeats_text
from recalld.models.messages.requests import Context
from recalld.models.prompt_block import CLOSING_TAG, OPENING_TAG
from recalld.models.records import Record
from recalld.models.results import ContextLine, ContextResult, LineReason
from recalld.models.secrets import mask_secrets, mask_spans

_STANDING_BUDGET_FRACTION = 0.25
_MAX_EXPLAINED_OMISSIONS = 8
_MIN_SUCCESSOR_USEFULNESS = 0.004  # of a record, times the probability that a later one outdates it
_MAX_KEYED_VALUE_CHARS = 40  # content this short may be meaningless without its key
_MAX_SCOPE_LABEL_CHARS = 100
_MIN_LINE_TOKENS = 20
_MIN_LABEL_TOKENS = 8
_EXCERPT_CHARS = (800, 400, 200, 100)  # tried in order until a long memory fits
_MAX_UNSPLIT_CHARS = 400  # shorter content is never excerpted: a part of it could have the opposite meaning
_DATE_TOKENS = count_tokens("2000-01-01")
_TAG_TOKENS = count_tokens(f"{OPENING_TAG}\n{CLOSING_TAG}")


def compute_max_lines(budget: int) -> int:
    return min(budget // _MIN_LINE_TOKENS + 1, 1000)


def compute_max_standing_lines(budget: int) -> int:
    return compute_max_lines(int(2 * budget * _STANDING_BUDGET_FRACTION))  # a rule has no date, and is short


def build_context(ranked: list[ScoredHit], term_rarity: dict[str, float], request: Context) -> ContextResult:
    """Fill `request.budget` with pinned records, standing rules, and then the most useful of `ranked`."""
    excluded_ids = set(request.exclude_ids)
    excluded = [hit for hit in ranked if hit.record.id in excluded_ids]
    ranked = [hit for hit in ranked if hit.relevance >= request.min_relevance]
    intent = classify_query(request.query)
    usefulness = estimate_usefulness(ranked, intent.request_probability)
    probabilities = {hit: value.probability for hit, value in usefulness.items()}
    by_usefulness = sorted(ranked, key=probabilities.__getitem__, reverse=True)
    useful = [hit for hit in by_usefulness if usefulness[hit].is_useful]
    if intent.is_small_talk:
        useful = []
    block = _BlockBuilder(
        ranked, {hit: probabilities[hit] for hit in useful}, excluded, term_rarity, request.budget
    )
    fixed = [hit for hit in ranked if hit.record.pinned or hit.candidate.is_standing]
    fixed.sort(key=lambda hit: (hit in useful, hit.record.importance, hit.recency_key), reverse=True)
    block.add_hits({hit: "pinned" for hit in fixed if hit.record.pinned}, request.budget)
    block.add_hits(dict.fromkeys(fixed, "standing"), int(request.budget * _STANDING_BUDGET_FRACTION))
    top_hits = operational.select_top_results(useful, block.remaining_tokens // (2 * _MIN_LINE_TOKENS) + 1)
    block.add_hits(
        {
            hit: "constraint" if usefulness[hit].constraint > usefulness[hit].answer else "answer"
            for hit in top_hits + useful
        },
        request.budget,
    )

    body = "".join(block.lines.values())
    explanation = []
    if request.explain:
        omitted = [hit for hit in by_usefulness if hit not in block.lines][:_MAX_EXPLAINED_OMISSIONS]
        explanation = [
            ContextLine(
                hit.record, hit in block.lines, block.reasons.get(hit, "weak"), probabilities.get(hit, 0.0)
            )
            for hit in [*block.lines, *omitted]
        ]
    ids = [hit.record.id for hit in block.lines]
    return ContextResult(body and f"{OPENING_TAG}\n{body}{CLOSING_TAG}", ids, [], explanation)


def _needs_date(hit: ScoredHit, reason: LineReason) -> bool:
    """A date costs as many tokens as a short rule, and a rule without a successor needs none."""
    return bool(hit.successors) or reason not in ("standing", "constraint")


def _get_display_key(record: Record) -> str:
    key = record.key or ""
    return key if key and max(len(record.content), len(key)) <= _MAX_KEYED_VALUE_CHARS else ""


def _normalize_text(record: Record) -> str:
    """Only the first letter is case-folded: `-d` and `-D` are different options."""
    text = " ".join(f"{_get_display_key(record)} {prepend_heading(record)}".split()).rstrip(".!")
    return text[:1].casefold() + text[1:]


class _ScopeLabels:
    """Names the scopes of a text, relative to all hits: "It runs on MySQL" is true only in its project."""

    def __init__(self, texts: dict[ScoredHit, str]) -> None:
        """`texts` maps each hit to its normalized text."""
        paths = {hit.record.scope for hit in texts}
        self._ancestor = commonpath(paths) if paths else ""
        self._scopes_by_text = defaultdict[str, dict[str, None]](dict)
        for hit, text in texts.items():
            self._scopes_by_text[text][hit.record.scope] = None

    def format_label(self, text: str) -> str:
        scopes = self._scopes_by_text.get(text, {})
        if self._ancestor in scopes:  # the text applies to every scope
            return ""
        label = " and ".join(scope.removeprefix(self._ancestor).lstrip("/") for scope in scopes)
        is_short = len(label) <= _MAX_SCOPE_LABEL_CHARS
        return label if is_short else shorten(label, _MAX_SCOPE_LABEL_CHARS, placeholder=" …")


class _BlockBuilder:
    def __init__(
        self,
        ranked: list[ScoredHit],
        useful: dict[ScoredHit, float],
        excluded: list[ScoredHit],
        term_rarity: dict[str, float],
        budget: int,
    ) -> None:
        """`useful` maps hits to the probability that they are needed. The prompt already has `excluded`."""
        self.remaining_tokens = budget - _TAG_TOKENS
        self.lines: dict[ScoredHit, str] = {}
        self.reasons: dict[ScoredHit, LineReason] = {}
        self._hits_by_id = {hit.record.id: hit for hit in ranked + excluded}
        self._useful = useful
        self._normalized_texts = {hit: _normalize_text(hit.record) for hit in useful}
        self._scope_labels = _ScopeLabels(self._normalized_texts)
        self._term_rarity = term_rarity
        self._excluded = excluded
        self._added_texts = {_normalize_text(hit.record) for hit in self._excluded}
        self._template_counts: Counter[str] = Counter()

    def add_hits(self, reasons: dict[ScoredHit, LineReason], max_tokens: int) -> None:
        """Add each hit after its successors and before its possible ones, using at most `max_tokens`."""
        reserved_tokens = max(self.remaining_tokens - max_tokens, 0)
        for hit, reason in reasons.items():
            if hit in self.lines:
                continue
            self.reasons[hit] = "budget"
            if self.remaining_tokens - reserved_tokens < _MIN_LINE_TOKENS // 2:
                continue
            for version in hit.list_history():
                line_reason = reason if version is hit else "successor"
                if not self._add_line(version, line_reason, self.remaining_tokens - reserved_tokens):
                    break  # an outdated record never appears without its successor
            else:
                for successor in self._find_possible_successors(hit):
                    self._add_line(successor, "successor", self.remaining_tokens - reserved_tokens)

    def _find_possible_successors(self, hit: ScoredHit) -> Iterator[ScoredHit]:
        for record_id, probability in hit.candidate.successors.items():
            is_worth_showing = probability * self._useful.get(hit, 0.0) >= _MIN_SUCCESSOR_USEFULNESS
            if is_worth_showing and (successor := self._hits_by_id.get(record_id)):
                yield from successor.list_history()

    def _add_line(self, hit: ScoredHit, reason: LineReason, max_tokens: int) -> bool:
        """Return whether the prompt contains the text of `hit` afterwards."""
        record = hit.record
        if hit in self.lines:
            return True
        # This lower bound avoids counting the tokens of most lines that cannot fit.
        min_tokens = compute_min_tokens(record.content) if len(record.content) <= _MAX_UNSPLIT_CHARS else 0
        if _MIN_LABEL_TOKENS + _DATE_TOKENS * _needs_date(hit, reason) + min_tokens > max_tokens:
            return False
        normalized = self._normalized_texts.get(hit) or _normalize_text(record)
        template = operational.extract_template(record, normalized)
        is_repeat = normalized in self._added_texts or any(
            repeats_text(hit, other) for other in (*self.lines, *self._excluded)
        )
        if is_repeat or self._template_counts[template] >= operational.MAX_LINES_PER_TEMPLATE:
            self.reasons[hit] = "duplicate"
            return is_repeat
        label = self._format_label(hit, reason, self._scope_labels.format_label(normalized))
        for text in self._generate_texts(hit, MAX_CHARS_PER_TOKEN * max_tokens):
            line = format_line(label, record, text)
            if (token_count := count_tokens(line)) <= max_tokens:
                self.lines[hit], self.reasons[hit] = line, reason
                self._added_texts.add(normalized)
                self._template_counts[template] += 1
                self.remaining_tokens -= token_count
                return True
        return False

    def _generate_texts(self, hit: ScoredHit, max_chars: int) -> Iterator[str]:
        """Yield the content of `hit`, then excerpts of decreasing length."""
        content = hit.record.content
        if len(content) <= (max_chars if hit.record.pinned else _EXCERPT_CHARS[0]):
            yield content
        for length in _EXCERPT_CHARS:
            if len(content) > max(length, _MAX_UNSPLIT_CHARS) and length <= max_chars:
                start, end = find_best_passage(content, hit.candidate.passage, self._term_rarity, length)
                (excerpt,) = mask_spans(content, [(start, end)])  # a cut secret could not be detected
                yield f"{'… ' * (start > 0)}{excerpt}{' …' * (end < len(content))} (excerpt)"

    def _format_label(self, hit: ScoredHit, reason: LineReason, scope_label: str) -> str:
        record = hit.record
        conflicts = [newer.record for newer in hit.successors if newer.record.id in hit.candidate.conflicts]
        notes = (
            scope_label and f"in {scope_label}",
            (key := _get_display_key(record)) and f"key: {key}",
            record.pinned and "pinned",
            record.kind == "task" and "task",
            record.done and "done",
            record.verified and "verified",
            record.status in ("speculative", "outdated") and record.status,
            record.doubt is not None and f"doubted: {mask_secrets(record.doubt)[:120]}",
            bool(hit.successors) and "older",
            bool(conflicts) and f"contradicted on {max(newer.said_at for newer in conflicts).date()}",
        )
        return format_label(record, record.said_at.date() if _needs_date(hit, reason) else None, notes)
