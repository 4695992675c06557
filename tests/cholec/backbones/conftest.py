import pytest

from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace


@pytest.fixture
def dataset(_prepared):
    return load_dataset(Workspace(_prepared), "data")
