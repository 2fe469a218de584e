"""Holding conversations back: by a rule, which holds new ones too, or by name.

A pause is the operator's, or a tenant's own. The operator lifts both kinds, and a tenant only its own.
"""

from collections.abc import Iterable

from turnfleet_broker.client.admin.finding import Row, change_each, places
from turnfleet_broker.client.admin.reports import Report
from turnfleet_broker.client.admin.selection import Selection
from turnfleet_broker.client.admin.store import Store
from turnfleet_broker.errors import InvalidRequest

MAX_RULES = 100
"""Of the operator's, and again of all tenants' together. Every claim and every commit reads them all."""
MAX_RULES_OF_A_TENANT = 10
_ALL = "all"
_OWN = "own"
"""Marks a tenant's pause: as a word of a rule, or as a conversation's `paused`."""

Rule = frozenset[str]
"""Its terms, and perhaps that mark. The rule for everything has none."""


class Rules(list[Rule]):
    def holding(self, row: Row) -> list[Rule]:
        terms = row.terms | {_OWN}
        return [rule for rule in self if rule <= terms]


async def rules(store: Store) -> Rules:
    """Those of any partition: a call that was cut short may not have reached them all."""
    texts = {text.decode() for stored in await store.everywhere("pause_rules") for text in stored}
    return Rules(Rule(text.split()) - {_ALL} for text in sorted(texts))


async def pause(store: Store, selection: Selection, dry_run: bool, as_tenant: bool) -> Report:
    rule, mark = _rule(selection, as_tenant), _mark(as_tenant)
    if not selection.is_rule:
        return await change_each(
            store,
            selection,
            dry_run,
            lambda row: row.paused != mark and row.paused in ("", _OWN),
            lambda row: _set(store, row, mark, mark),
        )
    if rule and rule not in (standing := await rules(store)):
        _check_room(MAX_RULES, [each for each in standing if (_OWN in each) == as_tenant])
        if as_tenant:
            own = _rule(Selection(tenant=selection.tenant), as_tenant)
            _check_room(MAX_RULES_OF_A_TENANT, [each for each in standing if own <= each])
    if not dry_run:
        await store.everywhere("pause_rules", "add", _as_text(rule), durable=True)
    report = Report(dry_run=dry_run, notes=[f"The rule for {_in_words([rule])} holds new conversations too."])
    async for place in places(store, selection):
        report.add(place.key)
    return report


async def resume(store: Store, selection: Selection, dry_run: bool, as_tenant: bool) -> Report:
    """Lifts the rules that lie within the selection, and frees those of its conversations that were paused by name."""
    within, mark = _rule(selection, as_tenant), _mark(as_tenant)
    lifted, kept, still_held, by_name = Rules(), Rules(), 0, 0
    in_the_way: set[Rule] = set()  # only these are named, as the others may be other tenants'
    for rule in await rules(store):
        (lifted if selection.is_rule and within <= rule else kept).append(rule)
    if selection.is_rule and not dry_run:
        await store.everywhere("pause_rules", "lift", *map(_as_text, lifted), durable=True)
        await store.everywhere("timers")  # the first of them need not wait for a coordinator's next look

    def was_paused(row: Row) -> bool:
        nonlocal still_held, by_name
        in_the_way.update(holding := kept.holding(row))
        still_held += bool(holding)
        by_name += row.paused not in ("", _OWN, mark)
        return row.paused in (_OWN, mark) or bool(lifted.holding(row))

    async def free(row: Row) -> bool:
        return not row.paused or await _set(store, row, "", mark)

    report = await change_each(store, selection, dry_run, was_paused, free)
    if lifted:
        report.notes.append(f"This lifts the pause of {_in_words(lifted)}.")
    if still_held:
        report.notes.append(f"The pause of {_in_words(in_the_way)} still holds {still_held} of them.")
    if by_name:
        report.notes.append(f"An operator's pause by name still holds {by_name} of them.")
    return report


def _rule(selection: Selection, as_tenant: bool) -> Rule:
    if as_tenant and selection.tenant is None:
        raise InvalidRequest("as_tenant needs a selection with a tenant")
    return Rule([*selection.terms(), *[_OWN] * as_tenant])


def _mark(as_tenant: bool) -> str:
    return _OWN if as_tenant else "1"


def _check_room(most: int, standing: list[Rule]) -> None:
    if len(standing) >= most:
        raise InvalidRequest(f"there can be at most {most} pause rules; give their conversations a common label")


async def _set(store: Store, row: Row, paused: str, whose: str) -> bool:
    return bool(await store.on(row.key, "pause", row.created, paused, whose, durable=True))


def _as_text(rule: Rule) -> str:
    return " ".join(sorted(rule)) or _ALL


def _in_words(rules: Iterable[Rule]) -> str:
    def words(rule: Rule) -> str:
        selection = Selection.of_terms(rule)
        parts = [f"{kind} {name!r}" for kind in ("tenant", "agent") if (name := getattr(selection, kind))]
        parts += (f"label {name}={value!r}" for name, value in selection.labels.items())
        return (" with ".join(parts) or "everything") + " (the tenant's own)" * (_OWN in rule)

    return "; ".join(sorted(map(words, rules)))
