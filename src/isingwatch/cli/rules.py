"""`isingwatch rules`."""

from importlib.resources import files


def rules() -> None:
    """Print Prometheus alert rules for the metrics of watch --metrics."""
    print(files("isingwatch.live").joinpath("isingwatch.rules.yml").read_text("utf-8"), end="")
