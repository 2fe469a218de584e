"""One conversation in Redis, as `commit.lua` and `shared/calls.lua` keep it. The names are those of the Lua."""

from dataclasses import dataclass

import msgspec
from msgspec import Raw

from turnfleet_broker import records
from turnfleet_broker.records import CallStarted, Entry, Traits, decode_record, encode
from turnfleet_broker.results import ENDINGS, SIBLING_FAILED, SIBLING_UNKNOWN, Result
from turnfleet_broker.transcript import text_block


@dataclass
class OpenCall:
    record: CallStarted
    traits: Traits
    running: bool = False
    started: bool = False


class Broker:
    def __init__(self):
        self.now = 1.0
        self.log = []
        self.inbox = []
        self.open = {}
        self.late = []
        self.turn = self.stopped = ""
        self.alarm = 0

    def append(self, record):
        self.log.append(Entry(f"{len(self.log) + 1}-{int(self.now * 1000)}", decode_record(encode(record))))

    def start_turn(self, agent):
        self.turn = self.inbox.pop(0)
        self.append(records.TurnStarted(self.turn, agent, Raw(b"[%b]" % text_block(self.turn))))

    def cancel(self):
        if self.turn:
            self.stop_turn("cancelled", "the caller said so")

    def withdraw(self):
        self.append(records.TurnEnded(self.inbox.pop(), Result("cancelled", "withdrawn")))

    # For the coordinator. Each operation of a `Batch` is a method.

    def commit(self, seen, batch):
        if seen < self.alarm:
            return False
        for first in range(0, len(batch.operations), 3):
            operation, a, b = batch.operations[first : first + 3]
            getattr(self, f"do_{operation}")(a, b)
        return True

    def do_log(self, record, _):
        self.append(decode_record(record))

    do_reply = do_refuse = do_log

    def do_abandon(self, record, why):
        self.append(decode_record(record))
        self.revoke_calls(why)

    def do_stop(self, status, reason):
        self.stop_turn(status, reason)

    def do_dispatch(self, details, started):
        record, traits = decode_record(started), msgspec.convert(msgspec.json.decode(details)["traits"], Traits)
        self.open[record.call] = OpenCall(record, traits)

    def do_expire(self, id, why):
        if (call := self.open.get(id)) and not call.running:
            self.stop_siblings(call, self.give_up(call, why))

    def do_finish(self, result, _):
        self.revoke_calls("the turn ended")
        self.append(records.TurnEnded(self.turn, msgspec.json.decode(result, type=Result)))
        self.turn = ""

    # For tool workers.

    def take(self, call):
        call.running = call.started = True
        self.append(call.record)

    def settle(self, call, outcome):
        self.end_call(call, outcome, f"{outcome} of {call.record.use_id}")
        self.stop_siblings(call, outcome)

    def settle_late(self, call):
        self.late.remove(call)
        record = call.record
        self.append(records.LateResult(record.call, record.name, record.use_id, "ok", Raw(b'"late"'), "[It ran.]"))

    def reclaim_call(self, call):
        if self.stopped == self.turn or not (call.traits.read_only or call.traits.idempotent):
            self.stop_siblings(call, self.give_up(call, "its worker was lost"))
        else:
            call.running = False
            self.append(records.CallRequeued(call.record.call, "its worker was lost"))

    # For both.

    def end_call(self, call, outcome, text):
        record = self.open.pop(call.record.call).record
        self.append(records.CallEnded(record.call, record.name, record.use_id, outcome, Raw(encode(text))))
        if outcome != "ok":
            self.alarm = len(self.log)
        if outcome == "unknown" and call.running:
            self.late.append(call)

    def give_up(self, call, why):
        outcome = "not_run" if not call.started else "interrupted" if call.traits.read_only else "unknown"
        self.end_call(call, outcome, ENDINGS[outcome] % why)
        return outcome

    def revoke_calls(self, why, chosen=lambda call: True):
        for call in [*filter(chosen, self.open.values())]:
            self.give_up(call, why)

    def stop_turn(self, status, reason):
        if self.stopped != self.turn:
            self.append(records.Stop(self.turn, status, reason))
            self.alarm, self.stopped = len(self.log), self.turn
            self.revoke_calls(reason, lambda call: not call.running or call.traits.interruptible)

    def stop_siblings(self, ended, outcome):
        names = ended.record.name, ended.record.use_id
        if outcome != "ok" and ended.traits.abort_siblings:
            self.revoke_calls(SIBLING_FAILED % names, lambda call: not call.running or call.traits.read_only)
        elif outcome == "unknown":
            self.revoke_calls(SIBLING_UNKNOWN % names, lambda call: not call.running and not call.traits.read_only)
