"""What the user asks of a model, checked against the assumptions of the procedures that could answer."""

import math
from dataclasses import dataclass
from functools import cached_property

from isingwatch.core.errors import InputError
from isingwatch.core.settings import Settings
from isingwatch.core.words import list_names
from isingwatch.known.scan.kernels.packed import LONGEST_WINDOW
from isingwatch.known.scan.own_score import OwnScore
from isingwatch.known.scan.windows import Score
from isingwatch.model.coins import divergence, tilted
from isingwatch.model.ising import Ising
from isingwatch.model.parameters import weakest_magnitude
from isingwatch.model.representatives import Reading, reading_of
from isingwatch.model.selection import Path

CUSUM_RULES = ("cusum", "least-favourable", "sprt")
FAIR_RULES = ("run", "window")
TYPICAL_CHANGE = 0.5


@dataclass(frozen=True)
class Question:
    """The model is the one first given: alarms change what is known, but not which nodes are read."""

    model: Ising
    settings: Settings
    after: Ising | None = None

    def __post_init__(self) -> None:
        if self.model.baseline is not None:
            raise InputError(
                "this procedure takes the model as exact, and a fitted model's errors would break the "
                "false-alarm promise: watch it with the default procedure, or vouch for it with "
                "Ising(model.nodes, model.couplings), or by deleting 'baseline' from its file"
            )
        self._check_settings()
        if self.after is not None:
            self._check_after(self.after)
        else:
            self._check_model()

    @cached_property
    def rule(self) -> str | None:
        """The rule that was named, or that the other settings imply."""
        settings = self.settings
        if settings.rule is not None:
            return settings.rule if isinstance(settings.rule, str) else "own"
        if settings.delay_budget is not None:
            return "mei"
        if settings.clamp is not None or self.new_edges:
            return "glr"
        return None if settings.window is None else "beta"

    @cached_property
    def look_for(self) -> str:
        """ "any" narrows to the one kind of change that the representatives or the rule can see."""
        settings = self.settings
        if settings.look_for != "any" or self.after is not None:
            return settings.look_for
        if self.reading is not None:
            return self.reading.sees
        if self.rule in (*CUSUM_RULES, "mei"):
            return "added" if settings.clamp else "removed"
        return "any"

    @property
    def new_edges(self) -> int | None:
        return self.settings.max_edges or self.settings.exact_edges

    @cached_property
    def reading(self) -> Reading | None:
        """None where every node is read."""
        given = self.settings.representatives
        return None if given is None else reading_of(self.model, given)

    @property
    def paths(self) -> list[Path] | None:
        return None if self.reading is None else self.reading.paths

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the nodes that are read."""
        return list(range(len(self.model.nodes))) if self.reading is None else self.reading.nodes

    @cached_property
    def unseen(self) -> tuple[str, ...]:
        """A remark, if the user's own representatives leave part of the model out."""
        if self.reading is None:
            return ()
        names = self.model.nodes
        if self.reading.paths is None:
            left = [str(names[members[0]]) for members in self.reading.unseen_components(self.model)]
            remark = "No representative is in the component of {}, so a new edge there is not seen."
        else:
            left = [f"{names[a]} - {names[b]}" for a, b in self.reading.unseen_bridges(self.model)]
            remark = "No pair of representatives covers {}, so its vanishing is not seen."
        return (remark.format(list_names(left)),) if left else ()

    @cached_property
    def score(self) -> Score:
        settings = self.settings
        name = self.rule or "beta"
        if name == "window" and settings.window is None:
            # Long enough for a change of the design size to reach the threshold in one window.
            nats = settings.threshold or math.log(settings.target_arl * len(self.columns) ** 2 / 2 + 1)
            drift = float(divergence(tilted(0.5, settings.clamp or TYPICAL_CHANGE), 0.5))
            return Score(name, window=min(math.ceil(nats / max(drift, 1e-9)), LONGEST_WINDOW))
        clamp = (settings.clamp or 0.0) if name == "glr" else 0.0
        function = settings.rule if isinstance(settings.rule, OwnScore) else None
        return Score(name, clamp, settings.window or LONGEST_WINDOW, function)

    def _check_settings(self) -> None:
        settings, rule = self.settings, self.rule
        if rule == "sprt" and settings.threshold is None:
            raise InputError("the open-ended SPRT may never alarm, so its ARL is infinite: give a threshold")
        if settings.delay_budget is not None and rule != "mei":
            raise InputError(f"delay_budget sets Mei's rule, not rule={rule!r}")
        if settings.window is not None and rule in (*CUSUM_RULES, "mei", "run"):
            raise InputError(f"rule={rule!r} takes no window")
        if (settings.window or 0) > LONGEST_WINDOW:
            raise InputError(f"window can be at most {LONGEST_WINDOW:,} rows, not {settings.window:,}")
        if settings.clamp and rule in ("beta", "mixture", "run", "mei", "own"):
            raise InputError(f"rule={rule!r} takes no clamp")
        if self.new_edges and (rule != "glr" or self.look_for == "removed"):
            raise InputError("max_edges and exact_edges look for added edges with rule='glr'")
        if self.reading is not None and self.look_for != self.reading.sees:
            kind, other = ("single nodes", "pairs") if self.paths is None else ("pairs", "single nodes")
            raise InputError(
                f"representatives that are {kind} can look only for {self.reading.sees} edges: "
                f"for {self.look_for} ones, give {other}"
            )
        if rule in (*FAIR_RULES, "mei") and self.look_for == ("added" if rule == "mei" else "removed"):
            raise InputError(f"rule={rule!r} cannot look for {self.look_for} edges")
        if rule in CUSUM_RULES and self.after is None and (self.look_for == "added") != bool(settings.clamp):
            raise InputError(
                f"rule={rule!r} needs the size of an added edge: give clamp, or the changed model as after"
                if self.look_for == "added"
                else f"rule={rule!r} takes no clamp for removed edges: the model gives their weights"
            )

    def _check_after(self, after: Ising) -> None:
        settings = self.settings
        if not isinstance(after, Ising) or after.nodes != self.model.nodes:
            raise InputError("after must be a model with the same nodes, in the same order")
        if self.rule not in (None, *CUSUM_RULES) or settings.representatives or settings.clamp:
            raise InputError(
                "a change known in full (after) is watched by rule='cusum' or 'sprt', and takes no "
                "clamp, window, representatives or number of edges"
            )

    def _check_model(self) -> None:
        model, rule, settings = self.model, self.rule, self.settings
        needs = (
            "representatives need"
            if settings.representatives
            else "several new edges need"
            if self.new_edges
            else f"rule={rule!r} needs"
            if rule in (*FAIR_RULES, "mei", "least-favourable")
            else None
        )
        if needs and model.has_fields:
            raise InputError(f"{needs} a model with no fields, and node {next(iter(model.fields))!r} has one")
        components = len(model.component_positions)
        if self.look_for == "removed":
            self._check_edges(needs)
            return
        if components == 1 and (self.new_edges or (needs and self.look_for == "added")):
            raise InputError(f"{needs} two components for an edge to join, and the model is connected")
        if self.reading is not None:
            components -= len(self.reading.unseen_components(model))
            if components == 1:
                raise InputError(f"{needs} to lie in two components at least, for an edge to join")
        if (settings.exact_edges or 0) >= components:
            raise InputError(
                f"{settings.exact_edges} new edges among {components} components would close a cycle: "
                f"exact_edges can be at most {components - 1}"
            )

    def _check_edges(self, needs: str | None) -> None:
        if not self.model.edges:
            hint = ": to look for added ones, give their size as clamp" if self.rule in CUSUM_RULES else ""
            raise InputError(f"the model has no edge that could be removed{hint}")
        if needs and not self.model.bridges():
            raise InputError(f"{needs} edges that lie on no cycle, and every edge of the model lies on one")
        for (first, second), coupling in self.model.couplings.items():
            if isinstance(coupling, tuple) and not weakest_magnitude(coupling):
                raise InputError(
                    f"the bounds of {first!r} and {second!r} include zero, so the edge may be absent "
                    "already: narrow them, or give None to have its rate learned"
                )
