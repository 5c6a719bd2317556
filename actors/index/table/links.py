"""The links of each record's latest revision, indexed by source, target and relation."""

from collections.abc import Iterable

from recalld.models.records import Link

type _SourceIndex = dict[str, dict[str, None]]  # the inner dict is an ordered set of source ids


class LinkIndex:
    def __init__(self) -> None:
        self.by_source: dict[str, list[Link]] = {}
        self._by_target: _SourceIndex = {}
        self._by_relation: _SourceIndex = {}

    def __contains__(self, record_id: str) -> bool:
        return record_id in self.by_source or record_id in self._by_target

    def set_links(self, source_id: str, links: list[Link]) -> None:
        for link in self.by_source.pop(source_id, ()):
            _remove_source(self._by_target, link.target, source_id)
            _remove_source(self._by_relation, link.relation, source_id)
        for link in links:
            self.by_source[source_id] = links
            self._by_target.setdefault(link.target, {})[source_id] = None
            self._by_relation.setdefault(link.relation, {})[source_id] = None

    def get_source_ids(self, relation: str) -> Iterable[str]:
        return self._by_relation.get(relation, ())

    def find_outgoing(self, source_id: str, relation: str | None) -> list[Link]:
        return [link for link in self.by_source.get(source_id, ()) if relation in (None, link.relation)]

    def find_incoming(self, target_id: str, relation: str | None) -> list[tuple[str, Link]]:
        return [
            (source_id, link)
            for source_id in self._by_target.get(target_id, ())
            for link in self.by_source[source_id]
            if link.target == target_id and relation in (None, link.relation)
        ]

    def find_adjacent(self, record_id: str, relation: str | None) -> list[tuple[str, Link, bool]]:
        """Return `(other_id, link, is_outgoing)` for the links of `record_id` in both directions."""
        outgoing = [(link.target, link, True) for link in self.find_outgoing(record_id, relation)]
        return outgoing + [
            (other_id, link, False) for other_id, link in self.find_incoming(record_id, relation)
        ]


def _remove_source(index: _SourceIndex, key: str, source_id: str) -> None:
    index.get(key, {}).pop(source_id, None)
    if not index.get(key):
        index.pop(key, None)
