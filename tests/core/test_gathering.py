from jobledger.ingest.gathering import LARGE_BATCH, SMALL_BATCH, large_batches, whole_jobs
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch, Coverage


def gather(batches):
    return list(large_batches(whole_jobs(iter(batches))))


def test_sources_that_alternate_are_each_stored_in_one_batch_of_whole_jobs():
    life = [facts.submitted(1000), facts.finished(2000, "removed")]
    small = [
        Batch(source, "slurm", {str(job): [fact]}, records=1)
        for fact in life
        for job in range(100)
        for source in ("alpha", "beta")
    ]
    gathered = [(it.source, it.records, it.facts) for it in gather(small)]
    whole = {str(job): life for job in range(100)}
    assert gathered == [("alpha", 200, whole), ("beta", 200, whole)]


def test_large_batches_keep_every_fact_and_put_coverage_after_the_facts_before_it():
    ended, late, coverage = (
        facts.finished(2000, "removed"),
        facts.alive(2000),
        Coverage("log", 0, 9),
    )
    jobs = [str(job) for job in range(LARGE_BATCH + 2000)]
    small = [Batch("ap", "htcondor", {job: [ended]}, records=1) for job in jobs]
    small.append(Batch("ap", "htcondor", {jobs[LARGE_BATCH]: [late], "open": [late]}))
    small.append(Batch("ap", "htcondor", coverage=[coverage]))
    first, second = gather(small)

    assert (len(first.facts), first.coverage, second.coverage) == (LARGE_BATCH, [], [coverage])
    assert first.records + second.records == len(jobs)
    assert first.facts | second.facts == {job: [ended] for job in jobs} | {
        jobs[LARGE_BATCH]: [ended, late],
        "open": [late],
    }


def test_a_source_whose_jobs_are_all_open_keeps_its_place():
    ended = {str(job): [facts.finished(2000, "removed")] for job in range(2 * SMALL_BATCH)}
    small = [Batch("first", "htcondor", {"1": [facts.submitted(0)]}), Batch("", "htcondor", ended)]
    assert [it.source for it in gather(small)] == ["first", ""]
