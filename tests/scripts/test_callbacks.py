import numpy as np
import pytest
import torch

from glyphaudit import InputError, Ledger, Refused
from tests.users import digits

KEYS = ["likelihood.model", "likelihood.bits_per_dim", "likelihood.reconstruction_mse"]
EXPECTED = -(digits("test") / 255).sum((1, 2, 3)).mean()


@pytest.fixture
def ledger(project):
    ledger = Ledger.open()
    ledger.contract("likelihood", dataset="digits", figures=KEYS, planted_faults=False)
    return ledger


def on_test(ledger, callback, kind="exact", **more):
    return ledger.evaluate("s", split="test", log_likelihood=callback, likelihood_kind=kind, **more)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = torch.nn.BatchNorm2d(1, eps=1e-12).double(), torch.nn.Dropout()

    def forward(self, images):
        return -self.drop(self.norm(images.double())).sum((1, 2, 3))

    def log_prob(self, images):
        assert not self.training
        return self(images)


@pytest.mark.parametrize(
    "callback",
    [
        lambda model: model,
        lambda model: model.log_prob,
        lambda model: lambda x: model(x),
        lambda model: lambda x: torch.distributions.Exponential(1.0).log_prob(x).sum((1, 2, 3)),
        lambda model: lambda x: [-float(image.astype(float).sum()) for image in x],
    ],
    ids=["module", "method", "lambda", "distribution", "numpy"],
)
def test_a_callback_gets_what_it_takes_and_learns_nothing(ledger, callback):
    model = Model()
    assert on_test(ledger, callback(model)).figures["likelihood.model"].value == pytest.approx(EXPECTED, rel=1e-5)
    assert model.training and model.norm.training and model.norm.num_batches_tracked == 0


@pytest.mark.parametrize("kind", ["exact", "bound"])
def test_the_kind_is_recorded_with_the_figures(ledger, kind):
    result = on_test(ledger, Model(), kind, reconstruct=lambda x: x * 0 + 0.5)
    assert result.signed.body.plan.candidates[0].likelihood.kind == kind
    assert result.figures["likelihood.bits_per_dim"].value == pytest.approx(-EXPECTED / 64 / np.log(2), rel=1e-5)
    assert result.figures[KEYS[2]].value == pytest.approx(((digits("test") / 255 - 0.5) ** 2).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("callback", "more", "cause"),
    [
        (lambda x: x.sum(), {}, "not their sum or mean"),
        (lambda x: x.sum((1, 2, 3)) * np.nan, {}, "NaN"),
        (lambda x: None, {}, "shape"),
        (lambda x: 1 / 0, {}, "ZeroDivisionError"),
        (lambda x: {"elbo": x}, {}, "one array or tensor"),
        (Model(), {"kind": None}, "likelihood_kind"),
        (Model(), {"reconstruct": lambda x: (x, x.sum())}, "`reconstruct`"),
        ("elbo", {}, "not callable"),
    ],
)
def test_a_faulty_callback_is_refused_before_the_touch(ledger, project, callback, more, cause):
    with pytest.raises(InputError, match=cause):
        on_test(ledger, callback, **more)
    assert not project.records("access")


def test_only_the_same_callback_replays(ledger):
    def noisy(images):
        return -images.sum((1, 2, 3)) - torch.rand(len(images)).numpy()

    first, second = on_test(ledger, noisy, "bound"), on_test(ledger, noisy, "bound")
    assert second.replay and second.figures == first.figures
    with pytest.raises(Refused, match="touched before"):
        on_test(ledger, Model(), "bound")
