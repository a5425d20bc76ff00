from unittest.mock import patch

import pytest

from mailfilter import Filter
from mailfilter.filter import learner
from tests.support.rig import teach_basics


@pytest.fixture(scope="module")
def taught_store(tmp_path_factory):
    """A state folder with lessons and a snapshot, for tests to copy."""
    folder = tmp_path_factory.mktemp("taught")
    with patch.object(learner, "SNAPSHOT_AFTER_CHANGES", 30), Filter.open(folder) as filter_:
        teach_basics(filter_, 25)
    return folder
