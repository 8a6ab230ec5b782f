"""Libraries that only an extra installs."""

from importlib.util import find_spec


def require(module: str, purpose: str, extra: str = "plot") -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}: install isingwatch with its '{extra}' extra", name=module
        )
