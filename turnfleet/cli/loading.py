"""From `MODULE:app` to the App."""

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from turnfleet_broker.errors import ConfigError, TurnfleetError

if TYPE_CHECKING:
    from turnfleet.app import App


class Target(NamedTuple):
    folder: Path
    """Searched before the rest of Python's path."""
    module: str
    attribute: str


def parse_target(text: str) -> Target:
    source, _, attribute = text.partition(":")
    folder, module = _module_of(Path(source)) if source.endswith(".py") else (Path.cwd(), source)
    if not all(module.split(".")) or "/" in module or (attribute and not attribute.isidentifier()):
        raise ConfigError("name the app as MODULE:ATTRIBUTE or FILE.py:ATTRIBUTE, such as agent:app")
    return Target(folder, module, attribute or "app")


def load_app(text: str) -> "App":
    from turnfleet.app import App

    target = parse_target(text)
    module = _import(target)
    app = getattr(module, target.attribute, None)
    if isinstance(app, App):
        return app
    if hasattr(module, target.attribute):
        problem = f"{target.module}:{target.attribute} must be an App, not {type(app).__name__}"
    else:
        problem = f"module {target.module!r} has no attribute {target.attribute!r}"
    other = next((name for name, value in vars(module).items() if isinstance(value, App)), None)
    raise ConfigError(f"{problem}; did you mean {target.module}:{other}?" if other else problem)


def _module_of(file: Path) -> tuple[Path, str]:
    """A file inside a package keeps its full name, so that its relative imports work."""
    if not file.is_file():
        raise ConfigError(f"there is no file {file}")
    file = file.parent.resolve() / file.name
    root = next((each for each in file.parents if not (each / "__init__.py").exists()), file.parent)
    return root, ".".join(file.relative_to(root).with_suffix("").parts)


def _import(target: Target) -> ModuleType:
    _refuse_a_taken_name(target)
    sys.path[:0] = dict.fromkeys(map(str, (target.folder, Path.cwd())))
    try:
        __import__(target.module)  # unlike importlib, it leaves its own frames out of a traceback
    except TurnfleetError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{target.module}.".startswith(f"{error.name}."):
            raise ConfigError(f"there is no module {error.name!r} in {target.folder} or on Python's path") from None
        users_frames = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(error.with_traceback(users_frames))
        sys.exit(1)
    return sys.modules[target.module]


def _refuse_a_taken_name(target: Target) -> None:
    """Python would hand us the module that it already has, and never look at the user's."""
    name = target.module.partition(".")[0]
    if loaded := sys.modules.get(name):
        for file in (target.folder / f"{name}.py", target.folder / name / "__init__.py"):
            if file.exists() and file.resolve() != Path(getattr(loaded, "__file__", None) or "").resolve():
                raise ConfigError(f"{name!r} is also the name of a module that turnfleet uses; rename yours")
