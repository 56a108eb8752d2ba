"""The cache's tests count downloads, to which the I/O adaptor would add whenever the host's disk is busy."""

import pytest


@pytest.fixture
def tarn(tarn):
    tarn.mount_options.append("--no-io-adaptor")
    return tarn
