"""Calls the workspace tools through a whole fleet, whose model makes the calls that it is sent."""

import json

from turnfleet.testing import Call, Reply


def obey(request):
    if request.step or not request.prompt.startswith("[["):
        return "Done."
    return Reply(*(Call(name, input) for name, input in json.loads(request.prompt)), chunk=10**6)


class Desk:
    def __init__(self, fleet, root, conversation="c"):
        self.fleet, self.client, self.root, self.conversation = fleet, fleet.client, root, conversation

    def beside(self, conversation):
        return Desk(self.fleet, self.root, conversation)

    @property
    def folders(self):
        return [folder for folder in self.root.iterdir() if folder.name != ".unfinished"]

    @property
    def folder(self):
        [folder] = self.folders
        return folder

    async def start(self, *calls, **options):
        return await self.client.send("a", json.dumps(calls), conversation=self.conversation, **options)

    async def batch(self, *calls, **options):
        result = await (await self.start(*calls, **options)).result()
        assert result.status == "completed", result
        return self.fleet.api.requests[-1].results

    async def ok(self, tool, **input):
        [result] = await self.batch((tool, input))
        assert not result.is_error, result.text
        return result.text

    async def fails(self, tool, **input):
        [result] = await self.batch((tool, input))
        assert result.is_error, result.text
        return result.text

    async def bash(self, command):
        return (await self.ok("bash", command=command)).strip()
