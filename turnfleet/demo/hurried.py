"""The support agent as `turnfleet demo` runs it: the same, but for an idle timeout that one can wait for."""

from dataclasses import replace

from turnfleet import App
from turnfleet.demo.support import support

IDLE_SECONDS = 1

app = App([replace(support, limits=replace(support.limits, idle_timeout=IDLE_SECONDS))])
