"""For `turnfleet jobs` as a process."""

import os

from tests.jobs.support import AGENTS
from turnfleet import App, Schedule, Webhook

hook = Webhook("crm", os.environ["ENDPOINT"], secret_env="SECRET", timeout=2, retry_delays=[0.2] * 30)
app = App(AGENTS, webhooks=[hook])
scheduled = App(AGENTS, webhooks=[hook], schedules=[Schedule("s", "* * * * * *", "a", "go")])
