"""`--config job.toml`: a file of options, which the command line overrules."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from isingwatch.cli.failures import failing_in_one_line
from isingwatch.cli.watch import watch
from isingwatch.core.errors import InputError
from isingwatch.core.exclusion import exclusions_of


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    defaults: dict[str, Any] = {}

    @functools.wraps(command)
    def configured(config: Path | None, **arguments: Any) -> None:
        # Click 8.1 gives no default to an argument that takes any number of values.
        command(**arguments | {"files": arguments["files"] or defaults.get("files")})

    def take_defaults(context: typer.Context, path: Path | None) -> None:
        nonlocal defaults
        context.default_map = defaults = {} if path is None else _defaults(path, command)

    option = typer.Option(
        help="A file of these options. The command line overrules it.",
        metavar="FILE.toml",
        show_default=False,
        is_eager=True,
        callback=failing_in_one_line(take_defaults),
    )
    annotation: Any = Annotated[Path | None, option]
    added = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    parameters = [*inspect.signature(command).parameters.values(), added]
    configured.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    configured.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return configured


def _defaults(path: Path, command: Callable[..., None]) -> dict[str, Any]:
    own = inspect.signature(command).parameters
    # Those of `watch` are passed over, so that one file also serves to look back on the same job.
    known = {*own, *inspect.signature(watch).parameters}
    defaults = {}
    for key, value in _read(path).items():
        name = "files" if key == "file" else key.replace("-", "_")
        try:
            if name not in known:
                raise InputError(f"there is no such option{_hint(name, known)}")
            if name in own:
                defaults[name] = _as_typed(own[name], value, path.parent)
        except InputError as error:
            raise InputError(f"{key} in {path}: {error}") from None
    return defaults


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None


def _hint(name: str, known: set[str]) -> str:
    from difflib import get_close_matches

    return f"; the nearest is {get_close_matches(name, sorted(known), 1, cutoff=0)[0]}"


def _as_typed(parameter: inspect.Parameter, value: Any, folder: Path) -> Any:
    """As the command line would have it, so that there is one way to read each option."""
    name, kind = parameter.name, get_args(parameter.annotation)[0]
    kinds = {kind, *get_args(kind)}
    is_flag, is_list = bool in kinds, list[str] in kinds
    if is_flag != isinstance(value, bool):
        raise InputError("it takes true or false" if is_flag else "it does not take true or false")
    if is_flag:
        return value
    if name == "exclude":
        return list(map(str, exclusions_of(value)))
    if isinstance(value, dict):
        if not is_list:
            raise InputError("it does not take a table. A key under a [heading] belongs to that heading")
        items = [f"{key}={_text(each)}" for key, each in value.items()]
    elif name == "merge" and isinstance(value, list) and all(isinstance(each, str) for each in value):
        items = value if any("," in each for each in value) else [_text(value)]
    else:
        items = list(map(_text, value if isinstance(value, list) else [value]))
    # A service does not run in the folder where its file was written.
    if name == "files" or Path in kinds:
        items = [item if item == "-" or "://" in item else str(folder / item) for item in items]
    return items if is_list else ",".join(items)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join('"{}"'.format(_text(item).replace('"', '""')) for item in value)
    return str(value.isoformat() if hasattr(value, "isoformat") else value)
