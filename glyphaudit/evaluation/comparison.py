"""One sample set beside the real images: the argument of every figure and every test."""

from functools import cached_property

from glyphaudit.evaluation.cohort import Cohort
from glyphaudit.evaluation.inconclusive import Inconclusive
from glyphaudit.evaluation.likelihood import ModelLikelihood
from glyphaudit.evaluation.panel import Panel
from glyphaudit.evaluation.reference import Reference
from glyphaudit.evaluation.standing import Standing
from glyphaudit.evaluation.view import View
from glyphaudit.metrics.rows import Floats


class Comparison:
    def __init__(
        self, reference: Reference, samples: Cohort, likelihood: ModelLikelihood | None = None, unsearched: str = ""
    ) -> None:
        self.reference, self.training, self.contract = reference, reference.training, reference.contract
        self.evaluated, self.samples = reference.evaluated, View(samples, reference.training, reference.draws)
        self.likelihood, self.unsearched = likelihood, unsearched
        self.sizes = {"real": len(self.evaluated), "samples": len(self.samples)}

    @cached_property
    def standing(self) -> Standing:
        """Of the samples that take part in work on pairs."""
        return Standing(self.samples.some(self.contract.exact_pairs_up_to, "pairs"), self.reference)

    @cached_property
    def control(self) -> Standing:
        """Real images in the generator's place: as many as there are samples, or as many groups as can be spared."""
        groups = (view.images.group_count for view in (self.standing.view, self.reference.spare))
        return self.reference.control(min(groups))

    @cached_property
    def matched(self) -> Standing:
        """As many independent samples as the control has images. For a perfect model, the two are exchangeable."""
        if len(self.control) == len(self.standing):
            return self.standing
        view = self.standing.view
        return Standing(view.take(view.images.one_per_group(len(self.control))), self.reference)

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.reference.paired, self.standing.view)

    @cached_property
    def model_scores(self) -> Floats:
        if self.likelihood is None:
            raise Inconclusive("The model gives no likelihood of its own.")
        return self.likelihood.scores(self.evaluated.images)
