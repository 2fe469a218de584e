import asyncio
import time

from turnfleet_broker import keys
from turnfleet_broker.runtime.lease import Source
from turnfleet_broker.runtime.slots import Slots

INTERACTIVE, BACKGROUND = Source(0, None, keys.TURNS), Source(0, None, keys.BACKGROUND_TURNS)


async def take_background(slots):
    while not (room := slots.reserve(BACKGROUND)):
        slots.wait(woken := asyncio.Event())
        await woken.wait()
    return room


async def test_background_leaves_a_quarter_of_the_slots():
    slots = Slots(40, 1)
    assert [await take_background(slots) for _ in range(4)] == [8, 8, 8, 6]
    assert slots.reserve(INTERACTIVE) == 10


async def test_background_is_not_taken_while_the_event_loop_is_busy():
    slots = Slots(2000, 1)
    await take_background(slots)
    for _ in range(5):
        time.sleep(0.02)
        await asyncio.sleep(0)
        assert slots.reserve(BACKGROUND) == 0
        assert slots.reserve(INTERACTIVE) > 0
    assert await take_background(slots) > 0
