from functools import partial

import pytest

from tests.logs.tools import write_records


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def save(request, tmp_path):
    """Write records as a table, in each format in turn."""
    return partial(write_records, tmp_path / f"log.{request.param}")
