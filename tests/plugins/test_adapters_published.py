import pytest

from benchmarks import published_adapters as published


@pytest.mark.parametrize("task", ["W->D", "D->W"])
def test_office_caltech(real_data, tmp_path, no_mlflow, task):
    lines = published.office(real_data, task, tmp_path)
    assert len(lines) == 6
    assert [line for line in lines if abs(line[-1]) > 1] == []


@pytest.mark.parametrize("task", published.CDMER_TASKS)
def test_the_cdmer_benchmark(real_data, tmp_path, no_mlflow, task):
    lines = published.cdmer(real_data, task, tmp_path)
    assert lines
    assert [line for line in lines if abs(line[-1]) > 1] == []


def test_the_defaults_on_the_cdmer_features(real_data, run):
    """The figures are those of an independent prototype of the same formulas."""
    expected = {
        "zscore": (77.46, 80.28, 53.52, 56.92, 36.62, 39.23),
        "sljda": (80.28, 85.92, 59.15, 33.08, 40.85, 39.23),
        "zscore sljda": (84.51, 87.32, 57.75, 40.00, 33.80, 38.46),
        "zscore jda": (80.28, 78.87, 60.56, 43.08, 35.21, 38.46),
        "zscore tjm": (81.69, 74.65, 54.93, 36.92, 39.44, 43.85),
    }
    pipelines = {
        name: {"adapter": [{"use": "jda", "k": 30} if s == "jda" else s for s in name.split()]} for name in expected
    }
    pipelines["zscore"]["classifier"] = {"use": "svm", "C": 1}
    board = run(published.cdmer_experiment(real_data, published.CDMER_TASKS, pipelines)).leaderboard
    assert len(board) == 30
    for row in board.itertuples():
        accuracy = expected[row.pipeline][published.CDMER_TASKS.index(row.task)] / 100
        assert abs(row.accuracy - accuracy) * row.clips < 1.1, row
