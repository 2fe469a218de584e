"""A real fleet under load and a seeded mix of faults, judged from outside: `python -m tests.chaos --help`.

plan       what the seed decides: conversations, replies, answers, cancels, and the order of faults
app        the agents and tools that the workers run; the tools write the `ledger`
model      the script that plays the planned replies
network    proxies between everyone and Redis
workers    the four processes, restarted whenever they end
fleet      all of the above, running
faults     one function for each kind
load       the callers and listeners, who also answer approvals
evidence   all that was observed
checks     the promises, as functions of the evidence; `leftovers` looks into Redis
           those of one feature are in `approvals`, `steering` and `subagents`
sabotage   takes a safeguard out, to show that the checks notice
run        puts it all together
"""
