"""No leak, the same answers as scikit-learn, and a uniform null."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ravenry.cohort.errors import InputError
from ravenry.features.store import FeatureStore
from ravenry.inference.design import Design
from ravenry.learning import baselines, metrics
from ravenry.learning.classifier import SearchGrid
from ravenry.learning.estimators import QSelector
from ravenry.learning.relabelling import relabellings, too_few_relabellings
from ravenry.learning.splits import Scheme
from ravenry.learning.validation import Procedure

SEARCH = SearchGrid((0, 5, 50), (1.0, 10.0), (1.0, 4.0))
SCHEME = Scheme(folds=5, repeats=1, inner_folds=3)
SCHEMES = ["folds", "leave-one-out", "leave-pair-out", "leave-site-out"]


def accuracy(X, design, seed=0):
    procedure = Procedure(FeatureStore.of(X, 50), SEARCH, SCHEME)
    scores = procedure.out_of_fold(procedure.repeats(design, np.random.default_rng(seed)))
    return metrics.main_figure(design, scores[0])


def test_leave_one_out_equals_a_scikit_learn_pipeline():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3, 400)), np.arange(30) < 12
    X[y, 0, :20] += 1
    # A width of a half is scikit-learn's gamma="auto", and the cost counts in widths squared.
    procedure = Procedure(
        FeatureStore.of(X),
        SearchGrid((40,), (4.0,), (0.5,)),
        Scheme("leave-one-out", inner_folds=0),
    )
    ours = procedure.out_of_fold(procedure.repeats(Design.from_arrays(y), rng))[0, :, 0]
    peer = make_pipeline(
        QSelector(40, tissues=3), StandardScaler(), SVC(gamma="auto", class_weight="balanced")
    )
    expected = cross_val_predict(
        peer, X.reshape(30, -1), y, cv=LeaveOneOut(), method="decision_function"
    )
    np.testing.assert_allclose(ours, expected, atol=3e-3)


@pytest.mark.parametrize("regression", [False, True])
def test_a_held_out_scans_target_and_its_neighbours_change_no_score(regression):
    """Fails if ranking, scaling, harmonising, tuning or calibrating reaches outside the fold."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3, 300)), np.arange(40) % 2
    design = Design.from_arrays(
        y, covariates=rng.normal(size=40), sites=np.arange(40) < 22, regression=regression
    )
    split = SCHEME.splits(design, rng)[0]
    watched, *others = np.flatnonzero(split.test)

    def scores(X, design):
        store = FeatureStore.of(X, 50)
        procedure = Procedure(store, SEARCH, SCHEME)
        with np.errstate(invalid="ignore"):
            return [
                procedure.out_of_fold([(design, [split])], scorer)[0, watched, 0]
                for scorer in (None, baselines.linear_voxels(store.gram()))
            ]

    flipped = replace(design, y=np.where(split.test, 1 - design.y, design.y))
    assert scores(X, flipped) == scores(X, design)
    changed = X.copy()
    changed[others] *= 3
    np.testing.assert_allclose(scores(changed, design), scores(X, design), rtol=5e-3, atol=1e-5)


def test_noise_gives_chance_where_selection_outside_the_fold_would_not():
    X, y = np.random.default_rng(0).normal(size=(6, 40, 1, 3000)), np.arange(40) % 2
    design = Design.from_arrays(y)
    assert abs(np.mean([accuracy(each, design) for each in X]) - 0.5) < 0.1
    leaked = QSelector(50).fit_transform(X[0, :, 0], y)[:, None]
    assert accuracy(leaked, design) > 0.9


def test_rescans_give_chance_where_a_person_in_two_folds_would_not():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(30), 3)
    X = rng.normal(size=(6, 30, 1, 300))[:, people] + 0.1 * rng.normal(size=(6, 90, 1, 300))
    design = Design.from_arrays(people % 2, people=people)
    assert abs(np.mean([accuracy(each, design) for each in X]) - 0.5) < 0.1
    assert accuracy(X[0], Design.from_arrays(people % 2)) > 0.9


@pytest.mark.parametrize("confound", ["sites", "covariates"])
def test_a_confound_does_not_pass_for_the_target(confound):
    rng = np.random.default_rng(0)
    site = np.arange(60) < 30
    y = site ^ (np.arange(60) % 10 == 0)
    X = rng.normal(size=(5, 60, 1, 300))
    X[:, site, :, :10] += 5
    assert accuracy(X[0], Design.from_arrays(y)) > 0.8
    assert np.mean([accuracy(each, Design.from_arrays(y, **{confound: site})) for each in X]) < 0.6


@pytest.mark.parametrize(("changed", "size", "expected"), [(3, 2.5, 5), (300, 0.3, 0)])
def test_a_focal_effect_gets_ranked_features_and_a_diffuse_one_all(changed, size, expected):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1, 300)), np.arange(60) % 2
    X[y == 1, 0, :changed] += size
    _, (fit,) = Procedure(FeatureStore.of(X), SEARCH, SCHEME).fit(Design.from_arrays(y), rng)
    assert fit.feature_count == expected


def test_a_small_group_is_found_as_well_as_a_large_one():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 1, 300)), np.arange(150) < 25
    X[y, 0, :50] += 0.5
    design, procedure = Design.from_arrays(y), Procedure(FeatureStore.of(X, 100), SEARCH, SCHEME)
    figures = metrics.summary(design, procedure.out_of_fold(procedure.repeats(design, rng))[0], rng)
    assert min(figures.sensitivity, figures.specificity) > 0.75


def test_three_ordered_classes_and_values_are_learnt():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1, 300)), np.arange(60) % 3
    X[:, 0, :30] += 1.5 * y[:, None]
    assert accuracy(X, Design.from_arrays(y)) > 0.9
    assert accuracy(X, Design.from_arrays(50 + 10 * y, regression=True)) < 1.5


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("seed", range(6))
def test_schemes_hold_out_everyone_and_never_part_a_person(name, seed):
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(36), rng.integers(1, 4, 36))
    y = rng.normal(size=36) if seed % 3 == 0 else np.digitize(np.arange(36), [9, 24][: seed % 3])
    sites = people % 3
    sites[-1] = 0  # someone who may have moved
    design = Design.from_arrays(y[people], people=people, sites=sites, regression=seed % 3 == 0)
    splits = Scheme(name).for_design(design).splits(design, rng)
    assert np.sum([split.test for split in splits], axis=0).min() >= 1
    for split in splits:
        assert not set(people[split.test]) & set(people[split.train])
        assert len(set(zip(people, split.folds, strict=True))) == 36
        if name == "leave-pair-out":
            assert len(set(people[split.test])) == max(len(design.classes), 2)
        if name == "leave-site-out":
            assert not set(sites[split.test]) & set(sites[split.train])
        elif design.classes:
            assert len(set(design.y[split.test])) in (1, len(design.classes))


def test_leave_site_out_names_the_site_that_holds_a_whole_group():
    design = Design.from_arrays([0] * 4 + [1] * 8, sites=["A"] * 6 + ["B"] * 6)
    with pytest.raises(InputError, match="without the site A, 0 people of the group 0"):
        Scheme("leave-site-out").splits(design, np.random.default_rng(0))
    with pytest.raises(InputError, match="at least two sites"):
        Scheme("leave-site-out").for_design(Design.from_arrays([0, 1] * 5))


@pytest.mark.parametrize("regression", [False, True])
def test_relabelling_respects_sites_and_covariates(regression):
    rng = np.random.default_rng(0)
    age, people = rng.normal(size=100), np.arange(100)
    y = age + rng.normal(size=100)
    design = Design.from_arrays(
        y if regression else y > 0, covariates=age, sites=people % 3, regression=regression
    )
    others = [other.y for other in relabellings(design, 30, rng)]
    for other in others:
        assert (other != design.y).mean() > 0.15
        assert all(
            sorted(other[design.sites == s]) == sorted(design.y[design.sites == s])
            for s in range(3)
        )
    assert not too_few_relabellings(design)
    correlations = np.corrcoef([age[people], design.y, *others])[0, 1:]
    assert correlations[1:].mean() == pytest.approx(correlations[0], abs=0.04)


def test_groups_of_one_mean_age_but_unequal_spread_do_not_beat_chance_by_ageing():
    rng, y, p = np.random.default_rng(0), np.arange(60) % 2, []
    for _ in range(12):
        age = rng.normal(size=60) * (1 + 3 * y)
        X = rng.normal(size=(60, 1, 20)) + np.abs(age)[:, None, None]
        design = Design.from_arrays(y, covariates=age)
        procedure = Procedure(
            FeatureStore.of(X), SearchGrid((0,), (1.0,), (1.0,)), Scheme("folds", 3, 1, 0)
        )
        first = procedure.out_of_fold(procedure.repeats(design, rng))[0]
        p.append(procedure.permutation_test(design, design.first_rows, first, 19, rng).p_value)
    assert np.sum(np.array(p) <= 0.05) <= 2


def test_rescans_take_no_part_in_the_permutation_test():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(20), np.arange(20) % 3 + 1)
    X = rng.normal(size=(len(people), 1, 60))
    design = Design.from_arrays(people % 2, people=people, sites=people < 10)
    first, other = design.first_rows, rng.normal(size=X.shape)
    other[first] = X[first]
    ours, theirs = (
        Procedure(FeatureStore.of(each), SEARCH, SCHEME).permutation_test(
            design, first, None, 5, np.random.default_rng(0)
        )
        for each in (X, other)
    )
    assert [ours.statistic, *ours.null] == [theirs.statistic, *theirs.null]


def test_a_covariate_that_separates_the_groups_leaves_nothing_to_test():
    y = np.arange(40) % 2
    assert too_few_relabellings(Design.from_arrays(y, covariates=10 * y + np.linspace(0, 3, 40)))


def test_an_effect_is_significant_where_only_patients_were_scanned_twice():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(30), np.arange(30) % 2 + 1)
    X = rng.normal(size=(45, 1, 60)) + (people % 2)[:, None, None]
    design, procedure = (
        Design.from_arrays(people % 2, people=people),
        Procedure(FeatureStore.of(X), SEARCH, SCHEME),
    )
    assert procedure.permutation_test(design, design.first_rows, None, 19, rng).p_value == 0.05


def test_a_real_effect_survives_a_site_or_covariate_that_goes_with_the_target():
    rng = np.random.default_rng(0)
    X, pattern = rng.normal(size=(100, 1, 2000)), rng.normal(size=2000)
    site, age = np.arange(100) < 50, rng.normal(size=100)
    y, values = site ^ (np.arange(100) % 5 == 0), 0.5 * age + 0.87 * rng.normal(size=100)

    def scores(design, size):
        store = FeatureStore.of(X + size * design.y[:, None, None] * pattern)
        procedure = Procedure(store, SEARCH, SCHEME)
        return procedure.out_of_fold(procedure.repeats(design, rng))[0, :, 0]

    log_odds = scores(Design.from_arrays(y, sites=site), 0.25)
    assert log_odds.std() > 0.5 and np.mean((log_odds > 0) == y) > 0.65
    guesses = scores(Design.from_arrays(values, covariates=age, regression=True), 0.1)
    assert np.corrcoef(guesses, values)[0, 1] > 0.65 and guesses.std() > 0.4


def test_accuracy_p_is_uniform_with_rescans_a_confounded_site_and_unequal_groups():
    rng = np.random.default_rng(0)
    people, p = np.repeat(np.arange(24), np.arange(24) % 2 + 1), []
    site, y = people < 12, np.isin(people, [0, 1, 2, 3, 4, 5, 12, 13])
    design = Design.from_arrays(y, people=people, sites=site)
    for _ in range(80):
        X = rng.normal(size=(24, 1, 40))[people] + 0.3 * rng.normal(size=(len(people), 1, 40))
        X = X * (1 + site[:, None, None]) + 2 * site[:, None, None]
        procedure = Procedure(
            FeatureStore.of(X),
            SearchGrid((5,), (1.0,), (1.0,)),
            Scheme(folds=3, repeats=1, inner_folds=0),
        )
        p.append(procedure.permutation_test(design, design.first_rows, None, 9, rng).p_value)
    assert 0.47 < np.mean(p) < 0.67  # 0.55, and a little more for ties
    assert (
        stats.binomtest(int(np.sum(np.array(p) <= 0.1)), 80, 0.1, alternative="greater").pvalue
        > 0.01
    )
