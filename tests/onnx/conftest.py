import numpy as np
import pytest

from cliptell.onnx.graph import Graph
from cliptell.onnx.session import Session


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPTELL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape, np.float32)


@pytest.fixture
def run(tmp_path_factory):
    def run(function, x):
        path = tmp_path_factory.mktemp("graph") / "test.onnx"
        with Graph(path) as g:
            g.output(y=function(g.input("x", np.float32, "rows", x.shape[1])))
        return Session(path)(x=x)["y"]

    return run
