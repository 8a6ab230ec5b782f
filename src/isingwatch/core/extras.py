"""Libraries that only the `plot` extra installs."""

from importlib.util import find_spec


def require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}: install isingwatch with its 'plot' extra", name=module
        )
