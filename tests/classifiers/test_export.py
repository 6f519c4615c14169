import numpy as np
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import save_file

from classifiers.checkpoints import load_timm
from classifiers.export import export
from oodgate import ModelError, OptionError
from oodgate.imaging import Preprocessing
from oodgate.runtime import Classifier

ARCH = "test_resnet"


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return timm.create_model(ARCH, num_classes=2, in_chans=1).eval()


def test_the_file_agrees_with_pytorch_and_describes_itself(network, run, tmp_path):
    save_file(network.state_dict(), checkpoint := tmp_path / "weights.safetensors")
    out = tmp_path / "model.onnx"
    run("export", checkpoint, "--arch", ARCH, "--size=48x64", "--classes=no, yes", "--out", out)
    classifier = Classifier.load(out)
    assert classifier.card.classes == ("no", "yes")
    assert (classifier.preprocessing.size, classifier.preprocessing.channels) == ((48, 64), 1)
    images = torch.randn(7, 1, 48, 64)
    (logits,) = onnxruntime.InferenceSession(out).run(None, {"image": images.numpy()})
    np.testing.assert_allclose(logits, network(images).detach(), atol=1e-5)
    assert b"site-packages" not in out.read_bytes()


def test_a_graph_that_disagrees_with_pytorch_is_not_written(tmp_path):
    class Fickle(torch.nn.Module):
        def forward(self, x):
            return x.mean((2, 3)) + torch.compiler.is_exporting()

    recipe = Preprocessing(size=(8, 8), channels=3, mean=(0,), std=(1,))
    with pytest.raises(ModelError, match="differ from PyTorch's"):
        export(Fickle(), tmp_path / "model.onnx", recipe)
    assert not any(tmp_path.iterdir())


def test_a_wrapped_and_prefixed_state_dict_loads(network, tmp_path):
    weights = {f"module.{key}": tensor for key, tensor in network.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "last.pt")
    assert torch.equal(load_timm(tmp_path / "last.pt", ARCH).fc.weight, network.fc.weight)


def test_a_pickled_model_is_not_run(network, tmp_path):
    torch.save(network, tmp_path / "whole.pt")
    with pytest.raises(ModelError, match="would run its code"):
        load_timm(tmp_path / "whole.pt", ARCH)


def test_the_wrong_architecture_is_refused_with_the_keys(network, tmp_path):
    torch.save(network.state_dict(), tmp_path / "last.pt")
    with pytest.raises(ModelError, match=r"does not fit resnet18.*missing, such as \['"):
        load_timm(tmp_path / "last.pt", "resnet18")
    with pytest.raises(OptionError, match=r"similar names.*resnet18"):
        load_timm(tmp_path / "last.pt", "resnet-18")
