"""A fleet whose model is a server of someone else's."""

from tests.support.fleet import shown
from turnfleet.testing import Fleet


class RealFleet(Fleet):
    """Without `api_url` and `api_key`, the coordinators read the SDK's own variables."""

    def __init__(self, app, redis_url, api_url=None, api_key=None):
        super().__init__(app, redis_url=redis_url)
        self._model_server = api_url, api_key

    async def add_coordinator(self, app=None, concurrency=None):
        role = (app or self.app).coordinator(self.settings, concurrency, *self._model_server)
        self.coordinators.append(role)
        return await self._start(role)

    async def talk(self, input, cancel=False):
        """One turn's result and events, whose text must be what was stored. `cancel` strikes at the first text."""
        turn = await self.client.send("a", input, conversation="c")
        events = []
        async for event in turn.events():
            events.append(event)
            if cancel and event.type == "text":
                cancel = False
                await turn.cancel()
        stored = [message for message in await self.messages() if message.turn == turn.id]
        assert shown(events) == "".join(message.text for message in stored if message.role == "assistant")
        return await turn.result(), events

    async def messages(self):
        return (await self.client.messages("c")).messages


def of_type(events, type):
    return [event for event in events if event.type == type]
