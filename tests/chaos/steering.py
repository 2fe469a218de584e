"""The promises about inputs sent with `when_busy="steer"`. Each joins the turn before it, or is a turn of its own."""

import itertools

from msgspec.structs import replace

from turnfleet_broker.results import Usage


def a_steering_input_reaches_the_model_once(evidence):
    for step, requests in evidence.steers_in_view.items():
        if twice := {steer for in_view in requests for steer in in_view if in_view.count(steer) > 1}:
            yield f"a request for {step} held {twice} more than once"
    for conversation in evidence.conversations:
        for steer in _steers(conversation):
            due = [steer.plan.steps[0]] if steer.result and steer.result.status == "completed" else []
            if conversation.replay is not None:  # it stays in view, also if its turn was cancelled
                due += conversation.plan.farewell.steps
            for step in due:
                requests = evidence.steers_in_view.get(step.id)
                if not requests or not all(steer.plan.id in in_view for in_view in requests):
                    yield f"{steer.plan.id} was not before the model at {step.id}"


def a_steering_input_shares_the_result_only_if_it_joined(evidence):
    for conversation in (each for each in evidence.conversations if each.replay is not None):
        results = {turn.id: turn.result for turn in conversation.turns}
        for steer in (steer for steer in _steers(conversation) if steer.result and results[steer.steers]):
            if steer in joined(conversation):
                if steer.result != (shared := replace(results[steer.steers], usage=Usage(), cost_usd=0, steps=0)):
                    yield f"{steer.plan.id} joined a turn, and has {steer.result}, not {shared}"
            elif steer.result.status != "completed" or not steer.result.steps:
                yield f"{steer.plan.id} was a turn of its own, and has {steer.result}"


CHECKS = [a_steering_input_reaches_the_model_once, a_steering_input_shares_the_result_only_if_it_joined]


def joined(conversation):
    """The inputs that, by the log, started before the turn that they were to steer had ended."""

    def has_joined(steer):
        before = itertools.takewhile(lambda event: (event.type, event.turn) != ("result", steer.steers), replay)
        return any((event.type, event.turn) == ("turn_started", steer.id) for event in before)

    replay = conversation.replay or ()
    return [steer for steer in _steers(conversation) if has_joined(steer)]


def unjoined(conversation):
    return [turn for turn in conversation.turns if turn not in joined(conversation)]


def steps_due(turn, conversation):
    """Once an input has joined, the model plays that input's steps in place of the rest."""
    for steer in (steer for steer in joined(conversation) if steer.steers == turn.id):
        before = itertools.takewhile(lambda message, steer=steer: message.turn != steer.id, conversation.messages)
        played = sum((message.turn, message.role) == (turn.id, "assistant") for message in before)
        return turn.plan.steps[:played] + steer.plan.steps
    return turn.plan.steps


def fates(evidence):
    for conversation in evidence.conversations:
        for steer in _steers(conversation):
            yield "deleted" if conversation.deleted else "joined" if steer in joined(conversation) else "ran alone"


def _steers(conversation):
    return [turn for turn in conversation.turns if turn.steers]
