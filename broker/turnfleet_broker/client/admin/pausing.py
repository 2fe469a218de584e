"""Holding conversations back: by a rule, which holds new ones too, or by name."""

from collections.abc import Iterable

from turnfleet_broker.client.admin.finding import Row, change_each, places
from turnfleet_broker.client.admin.reports import Report
from turnfleet_broker.client.admin.selection import Selection
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.errors import InvalidRequest

MAX_RULES = 100
"""Every claim and every commit reads them all."""
_ALL = "all"

Rule = frozenset[str]
"""Its terms. The rule for everything has none."""


class Rules(list[Rule]):
    def holding(self, row: Row) -> list[Rule]:
        terms = row.terms
        return [rule for rule in self if rule <= terms]


async def rules(store: Store) -> Rules:
    """Those of any partition: a call that was cut short may not have reached them all."""
    texts = {text.decode() for stored in await store.everywhere("pause_rules") for text in stored}
    return Rules(Rule(text.split()) - {_ALL} for text in sorted(texts))


async def pause(store: Store, selection: Selection, dry_run: bool) -> Report:
    if not selection.is_rule:
        return await change_each(
            store, selection, dry_run, lambda row: not row.paused, lambda row: _mark(store, row, "1")
        )
    rule, standing = Rule(selection.terms()), await rules(store)
    if rule and rule not in standing and len(standing) >= MAX_RULES:
        raise InvalidRequest(f"there can be at most {MAX_RULES} pause rules; give their conversations a common label")
    if not dry_run:
        await store.everywhere("pause_rules", "add", _as_text(rule), durable=True)
    report = Report(dry_run=dry_run, notes=[f"The rule for {_in_words([rule])} holds new conversations too."])
    async for place in places(store, selection):
        report.add(place.key)
    return report


async def resume(store: Store, selection: Selection, dry_run: bool) -> Report:
    """Lifts the rules that lie within the selection, and frees those of its conversations that were paused by name."""
    lifted, kept, still_held = Rules(), Rules(), 0
    in_the_way: set[Rule] = set()  # only these are named, as the others may be other tenants'
    for rule in await rules(store):
        (lifted if selection.is_rule and selection.terms() <= rule else kept).append(rule)
    if selection.is_rule and not dry_run:
        await store.everywhere("pause_rules", "lift", *map(_as_text, lifted), durable=True)
        await store.everywhere("timers")  # the first of them need not wait for a coordinator's next look

    def was_paused(row: Row) -> bool:
        nonlocal still_held
        in_the_way.update(holding := kept.holding(row))
        still_held += bool(holding)
        return bool(row.paused or lifted.holding(row))

    async def free(row: Row) -> bool:
        return not row.paused or await _mark(store, row, "")

    report = await change_each(store, selection, dry_run, was_paused, free)
    if lifted:
        report.notes.append(f"This lifts the pause of {_in_words(lifted)}.")
    if still_held:
        report.notes.append(f"The pause of {_in_words(in_the_way)} still holds {still_held} of them.")
    return report


async def _mark(store: Store, row: Row, paused: str) -> bool:
    return bool(await store.on(row.key, "pause", row.created, paused, durable=True))


def _as_text(rule: Rule) -> str:
    return " ".join(sorted(rule)) or _ALL


def _in_words(rules: Iterable[Rule]) -> str:
    def words(rule: Rule) -> str:
        selection = Selection.of_terms(rule)
        parts = [f"{kind} {name!r}" for kind in ("tenant", "agent") if (name := getattr(selection, kind))]
        parts += (f"label {name}={value!r}" for name, value in selection.labels.items())
        return " with ".join(parts) or "everything"

    return "; ".join(sorted(map(words, rules)))
