import pickle
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lid.errors import LidError, UsageError
from lid.gmm.statistics import Statistics
from lid.ivector.extraction import Extractor, posterior
from lid.ivector.model import TotalVariability
from lid.ivector.planning import SOLVERS, Budget
from lid.ivector.solvers.base import Options
from lid.ivector.training import train_tv

EXACT = [name for name in SOLVERS if name != "eigen"]
MIB = 2**20
FULL_SIZE = (2048, 60, 400)


@pytest.mark.parametrize("store_blocks", [True, False])
@pytest.mark.parametrize("solver", EXACT)
def test_every_solver_but_eigen_equals_a_dense_solve(planted, dense, solver, store_blocks):
    tv, statistics = planted()
    options = Options(tolerance=1e-10, block=5, store_blocks=store_blocks)

    vectors = Extractor(tv, solver, options=options).apply(statistics)

    assert_allclose(vectors, dense(tv, statistics)[2], rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_solvers_agree_at_any_shape(planted, dense, seed):
    clips, components, dims, rank, block = np.random.default_rng(seed).integers(1, 9, 5).tolist()
    tv, statistics = planted(clips, (components, dims, rank), seed=seed)
    options = Options(tolerance=1e-10, max_iterations=2000, block=block)

    for solver in EXACT:
        vectors = Extractor(tv, solver, options=options).apply(statistics)
        assert_allclose(vectors, dense(tv, statistics)[2], atol=1e-6, err_msg=solver)


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_a_clip_gets_the_same_answer_alone_and_empty_statistics_give_zero(planted, solver):
    tv, statistics = planted(dtype=np.float32)
    statistics.counts[3] = statistics.first[3] = 0
    extractor = Extractor(tv, solver)

    together = extractor.apply(statistics)

    alone = [extractor.apply(statistics[clip : clip + 1])[0] for clip in range(len(statistics))]
    assert_allclose(alone, together, atol=1e-4)
    assert not together[3].any() and not alone[3].any()
    assert extractor.apply(statistics[:0]).shape == (0, tv.rank)


def test_eigen_is_exact_for_a_clip_with_the_average_proportions(planted, dense):
    _, statistics = planted(100)
    tv = train_tv(statistics, 10, iterations=2)
    typical = Statistics(3 * statistics.counts.mean(axis=0, keepdims=True), statistics.first[:1])

    assert_allclose(Extractor(tv, "eigen").apply(typical), dense(tv, typical)[2], atol=1e-4)


def test_vb_with_one_block_is_exact_in_one_sweep(planted, dense):
    tv, statistics = planted()
    extractor = Extractor(tv, "vb", options=Options(max_iterations=1, block=tv.rank))

    assert_allclose(extractor.apply(statistics), dense(tv, statistics)[2], atol=1e-9)


@pytest.mark.parametrize("solver", ["vb", "jacobi", "cg"])
def test_iterations_descend_where_undamped_jacobi_diverges(planted, dense, solver, caplog):
    tv, statistics = planted()
    tv = TotalVariability(tv.matrix + tv.matrix[:, :, :1])
    left, right, _ = dense(tv, statistics)
    assert (np.linalg.eigvalsh(2 * left * np.eye(tv.rank) - left)[:, 0] < 0).all()

    objectives = []
    for iterations in range(1, 6):
        options = Options(tolerance=1e-12, max_iterations=iterations, block=1)
        w = Extractor(tv, solver, options=options).apply(statistics)
        objectives.append(np.einsum("bm,bmn,bn->b", w, left, w) / 2 - np.vecdot(right, w))

    assert (np.diff(objectives, axis=0) < 0).all()
    assert "12 i-vectors were short of the tolerance" in caplog.text


def test_the_posterior_covariance_is_the_inverse_precision(planted, dense):
    tv, statistics = planted()
    left, _, vectors = dense(tv, statistics)

    means, covariances = posterior(tv, statistics)

    assert_allclose(means, vectors, atol=1e-10)
    assert_allclose(covariances, np.linalg.inv(left), atol=1e-10)


@pytest.mark.parametrize(
    ("clips", "mebibytes", "expected"),
    [(1, 2048, "cg"), (10**6, 2048, "fast"), (10**6, 400, "slow"), (10**6, 200, "cg")],
)
def test_auto_suits_the_job_and_the_memory(clips, mebibytes, expected):
    assert Budget(FULL_SIZE, mebibytes * MIB).choose("auto", clips) == expected


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_too_little_memory_is_refused_with_an_amount_that_is_enough(solver):
    with pytest.raises(LidError, match="T is 188 MiB, but the limit is 100 MiB") as refusal:
        Budget(FULL_SIZE, 100 * MIB).choose(solver, 1)

    needed = int(re.search(r"needs (\d+) MiB", str(refusal.value))[1])
    Budget(FULL_SIZE, needed * MIB).choose(solver, 1)
    with pytest.raises(LidError):
        Budget(FULL_SIZE, (needed - 1) * MIB).choose(solver, 1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers_keep_to_the_memory_limit(planted, solver):
    tv, statistics = planted(100, (128, 24, 96), np.float32)
    Extractor(tv, solver).apply(statistics[:1])
    limit = Extractor(tv).budget.bytes(solver, clips=30)

    tracemalloc.start()
    Extractor(tv, solver, limit).apply(statistics)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert tv.matrix.nbytes + peak <= limit


def test_tables_are_not_sent_to_workers(planted):
    tv, statistics = planted()
    extractor = Extractor(tv, "fast")
    extractor.apply(statistics)

    assert len(pickle.dumps(extractor)) < 1.01 * tv.matrix.nbytes


@pytest.mark.parametrize("solver", SOLVERS)
def test_bad_statistics_are_refused(planted, solver):
    tv, statistics = planted()
    with pytest.raises(LidError, match="40 components x 29 dimensions, but T is for 40 x 30"):
        Extractor(tv, solver).apply(Statistics(statistics.counts, statistics.first[:, :, 1:]))
    statistics.first[2, 0, 0] = np.nan
    with pytest.raises(LidError, match="NaN"):
        Extractor(tv, solver).apply(statistics)


def test_bad_settings_are_refused(planted):
    with pytest.raises(UsageError, match="auto, fast"):
        Extractor(planted()[0], "quick").choose(1)
    with pytest.raises(UsageError, match="tolerance"):
        Options(tolerance=np.nan)
    with pytest.raises(ValueError, match="float32"):
        TotalVariability(np.zeros((2, 3, 4), np.float16))
