"""A lead agent that fans a question out to researchers, and answers with a structured report."""

from library import ARTICLES
from msgspec import Struct

from turnfleet import Agent, App, Limits, tool


class Finding(Struct):
    claim: str
    sources: list[str]


class Report(Struct):
    answer: str
    findings: list[Finding]


@tool(read_only=True)
def search(words: str) -> dict[str, str]:
    """Find the library's articles that hold any of these words. Gives each one's text by its title."""
    wanted = words.lower().split()
    return {title: text for title, text in ARTICLES.items() if any(word in text.lower() for word in wanted)}


researcher = Agent(
    "researcher",
    description="Looks one narrow question up in the library, and answers with a finding and its sources.",
    model="claude-haiku-5-5",
    system="Answer from the library alone, and cite its articles by title. Say so if it has nothing.",
    tools=[search],
    output=Finding,
    max_steps=6,
)

lead = Agent(
    "lead",
    model="claude-sonnet-5-6",
    system="Split the question into narrow ones, give them all to researchers at once, and weigh what they find.",
    subagents=[researcher],
    output=Report,
    max_cost_usd=0.50,  # the researchers draw on it too
    limits=Limits(subagents=5),
)

app = App([lead])
