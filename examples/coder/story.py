"""What the scripted model does. Only the model is scripted: every call really runs."""

from turnfleet.testing import Answer, Call, Reply

_TEST = Call("bash", {"command": "python3 -m unittest"})
_FIX = """\
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2
"""

REPLIES: list[Answer] = [
    Reply("I'll run the tests first.", _TEST),
    Reply(Call("grep", {"pattern": "median", "glob": "*.py"}), Call("read", {"path": "stats.py"})),
    Reply(Call("edit", {"path": "stats.py", "old": "    return ordered[middle]\n", "new": _FIX}), _TEST),
    Reply(Call("bash", {"command": "git diff > fix.patch"})),
    "For an even number of values, median took the upper middle one. It now takes the mean of the two.",
]
