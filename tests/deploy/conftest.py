import shutil

import pytest

from tests.deploy import manual
from tests.deploy.cluster import ControlPlane
from tests.deploy.containers import Network
from tests.deploy.image import build
from tests.support.processes import ROOT


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """Ours, with an app added as the manual says."""
    folder = tmp_path_factory.mktemp("image")
    ours = build((ROOT / "Dockerfile").read_text(), ROOT, folder)
    [recipe] = manual.blocks("The image")
    return build(recipe, ROOT / "tests/deploy/app", folder, turnfleet=ours)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("kubernetes")) as network, ControlPlane(network) as control_plane:
        control_plane.start()
        yield control_plane


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path / "network") as network:
        yield network


@pytest.fixture
def clone(tmp_path):
    """What a user deploys from, and may change."""
    for folder in ("k8s", "grafana", "compose"):
        shutil.copytree(ROOT / folder, tmp_path / "clone" / folder)
    shutil.copy(ROOT / "compose.yaml", tmp_path / "clone")
    return tmp_path / "clone"
