import pytest

from training.evaluation import metrics


def make_segment_labels(*lengths):
    return [index for index, length in enumerate(lengths) for _ in range(length)]


def test_window_errors_match_hand_computed_values():
    errors = metrics.compute_window_errors(make_segment_labels(6, 3, 4), make_segment_labels(4, 4, 5), window_size=2)
    assert errors == pytest.approx((6 / 11, 6 / 11))


def test_only_window_diff_counts_an_extra_boundary_in_a_window():
    # The windows contain 1, 1, 0 gold boundaries and 2, 1, 0 predicted boundaries.
    errors = metrics.compute_window_errors(make_segment_labels(2, 3), make_segment_labels(1, 1, 3), window_size=2)
    assert errors.window_diff == pytest.approx(1 / 3)
    assert errors.pk == 0


def test_short_conversation_is_a_single_window():
    assert metrics.compute_window_errors("a", "b") == (0, 0)
    assert metrics.compute_window_errors("ab", "aa") == (1, 1)


def test_calibration_error_matches_hand_computed_value():
    error = metrics.compute_calibration_error([True, False, True, True], [0.95, 0.95, 0.55, 0.55])
    assert error == pytest.approx(0.45)


def test_mcnemar_p_value_uses_only_discordant_pairs():
    assert metrics.compute_mcnemar_p_value([True] * 7, [False] * 6 + [True]) == pytest.approx(2 / 64)
    assert metrics.compute_mcnemar_p_value([True], [True]) == 1


def test_accuracy_interval_widens_when_errors_cluster_by_conversation():
    correct = [True] * 50 + [False] * 50
    assert metrics.compute_accuracy_interval(correct, list(range(100))) == pytest.approx((0.404, 0.596), abs=1e-3)
    assert metrics.compute_accuracy_interval(correct, [index // 10 for index in range(100)]).low < 0.25
