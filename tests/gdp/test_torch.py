import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenfit as ef

torch = pytest.importorskip("torch")

from eigenfit.torch import AugmentedReLU, ProjectedLoss  # noqa: E402

X, Y, _ = ef.make_spherical_polynomial(120, 3, 2, noise_std=0.1, random_state=0)


@pytest.fixture(scope="module")
def projection():
    return ef.spectral_projection(X, degree=2)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("There is no CUDA device")
    return request.param


def twin(network):
    module = AugmentedReLU(3, network.width, augmented=network.augmented).double()
    start = {"weights": network.initial_weights, "augmented_weights": np.zeros(network.width)}
    fixed = {"initial_weights": network.initial_weights, "signs": network.signs}
    module.load_state_dict({name: torch.tensor(a) for name, a in (start | fixed).items()})
    return module


@pytest.mark.parametrize(
    ("precondition", "augmented"), [(False, True), (False, False), (True, True)]
)
def test_plain_sgd_gives_the_estimators_weights(projection, precondition, augmented, device):
    settings = {"precondition": precondition, "augmented": augmented, "normalize_y": False}
    model = ef.GDPRegressor(
        2, width=256, projection="ntk", n_steps=40, learning_rate=0.5, random_state=0, **settings
    ).fit(X, Y)
    module, loss = twin(model.network_), ProjectedLoss(projection, precondition=precondition)
    module, loss = module.to(device), loss.to(device)
    inputs, targets = torch.tensor(X, device=device), torch.tensor(Y, device=device)
    optimiser = torch.optim.SGD(module.parameters(), lr=0.5)
    for _ in range(40):
        optimiser.zero_grad()
        loss(module(inputs), targets).backward()
        optimiser.step()
    module.cpu()
    assert np.abs(model.network_.weights - model.network_.initial_weights).max() > 0.01
    for name in ("weights", "augmented_weights"):
        assert_allclose(getattr(module, name).detach(), getattr(model.network_, name), atol=1e-9)
    assert_allclose(module(torch.tensor(X)).detach(), model.predict(X), atol=1e-9)


def test_the_network_starts_at_zero_in_pairs():
    torch.manual_seed(0)
    module = AugmentedReLU(3, 2000, init_scale=0.3)
    assert module(torch.tensor(X).float()).abs().max() < 1e-6
    assert module.weights.std().item() == pytest.approx(0.3, rel=0.05)
    assert module.weights.data_ptr() != module.initial_weights.data_ptr()
    assert [name for name, _ in module.named_parameters()] == ["weights", "augmented_weights"]


def test_the_loss_is_the_quadratic_form_in_any_shape_and_type(projection):
    loss, expected = ProjectedLoss(projection), Y @ projection.apply(Y) / 240
    zeros, y = torch.zeros(120), torch.tensor(Y).float()
    assert loss(zeros, y).dtype == torch.float32
    assert loss(zeros[:, None], y).item() == pytest.approx(expected, rel=1e-5)
    both = loss(torch.zeros(120, 2), torch.stack([y, 2 * y], dim=1))
    assert both.item() == pytest.approx(5 * expected, rel=1e-5)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64, torch.uint8])
def test_narrow_types_neither_overflow_nor_truncate(projection, dtype, autocast, device):
    y = np.rint(200 * (Y - Y.min()) / np.ptp(Y))  # exact in each type
    targets = torch.tensor(y, device=device).to(dtype)
    outputs = torch.zeros_like(targets, requires_grad=dtype.is_floating_point)
    with torch.autocast(device, torch.float16, enabled=autocast):
        value = ProjectedLoss(projection).to(device)(outputs, targets)
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(y @ projection.apply(y) / 240, rel=1e-5)
    if outputs.requires_grad:
        value.backward()
        assert_allclose(outputs.grad.float().cpu(), -projection.apply(y) / 120, atol=0.01)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision_trains_as_float32_does(projection, dtype, device):
    inputs, targets = (torch.tensor(a, device=device).float() for a in (X, Y))
    loss, fits = ProjectedLoss(projection, precondition=True).to(device), []
    for is_mixed in (False, True):
        torch.manual_seed(0)
        module = AugmentedReLU(3, 256).to(device)
        optimiser = torch.optim.SGD(module.parameters(), lr=0.5)
        for _ in range(20):
            optimiser.zero_grad()
            with torch.autocast(device, dtype, enabled=is_mixed):
                value = loss(module(inputs), targets)
            value.backward()
            optimiser.step()
        fits.append(module(inputs).detach().cpu().numpy())
    assert np.std(fits[1] - fits[0]) < 0.03 * np.std(fits[0])
    assert np.std(fits[1] - Y) < 0.25


@pytest.mark.parametrize("moved", [True, False])
def test_no_tensor_stays_behind_on_the_cpu(projection, moved):
    with torch.device("cpu" if moved else "meta"):
        modules = AugmentedReLU(3, 8), ProjectedLoss(projection, precondition=True)
    network, loss = (module.to("meta") if moved else module for module in modules)
    value = loss(network(torch.empty(120, 3, device="meta")), torch.empty(120, device="meta"))
    value.backward()
    tensors = [value, *(parameter.grad for parameter in network.parameters())]
    for module in (network, loss):
        tensors += [*module.parameters(), *module.buffers()]
        assert not [v for v in vars(module).values() if isinstance(v, torch.Tensor | np.ndarray)]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


def test_bad_input_names_its_cause(projection):
    loss = ProjectedLoss(projection)
    for call, message in [
        (lambda: loss(torch.zeros(32), torch.zeros(32)), "120 rows.*minibatches"),
        (lambda: loss(torch.zeros(120, 2), torch.zeros(120)), "as many columns"),
        (lambda: ProjectedLoss("ntk"), "spectral_projection"),
        (lambda: AugmentedReLU(3, 7), "even"),
        (lambda: AugmentedReLU(3, 8)(torch.zeros(5, 4)), r"\(rows, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
