import asyncio
import time

from turnfleet_broker import keys
from turnfleet_broker.runtime.lease import Source
from turnfleet_broker.runtime.slots import BackgroundWindow, Slots

INTERACTIVE, BACKGROUND = Source(0, None, keys.TURNS), Source(0, None, keys.BACKGROUND_TURNS)


async def test_background_grows_to_three_quarters_of_the_slots():
    slots, taken = Slots(16, 1), 0
    while (taken := taken + slots.reserve(BACKGROUND)) < 12:
        slots.wait(woken := asyncio.Event())
        await woken.wait()
    assert (taken, slots.reserve(BACKGROUND), slots.reserve(INTERACTIVE)) == (12, 0, 4)


async def test_the_window_grows_only_while_it_is_full():
    window = BackgroundWindow(lambda: None)
    window.reserve(100)
    for _ in range(5):
        window.adjust(lateness=0)
    assert window.reserve(100) == 1


async def test_a_busy_event_loop_shrinks_the_window_but_never_shuts_it():
    window = BackgroundWindow(lambda: None)
    while window.reserve(100) and window.size < 20:
        window.adjust(lateness=0)
    assert window.used == 20
    for _ in range(20):
        time.sleep(0.02)
        await asyncio.sleep(0)
    window.used -= 15
    assert window.reserve(100) == 3
