import pytest

from tests.models.double_beta.searches import EVENTS, PARTITIONS


@pytest.fixture
def gerda(reference):
    def files(*phases):
        kinds = ("events", "partitions")
        return {k: [str(reference(f"gerda/{k}_gerda_{p}.json")) for p in phases] for k in kinds}

    return files


@pytest.fixture
def own(tmp_path):
    def files(events=EVENTS, partitions=PARTITIONS):
        (tmp_path / "events.csv").write_text(events)
        (tmp_path / "partitions.csv").write_text(partitions)
        found = {name: tmp_path / f"{name}.csv" for name in ("events", "partitions")}
        return found | {"window": [[1980, 2060], [2070, 2100]]}

    return files
