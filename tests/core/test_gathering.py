from jobledger.ingest.gathering import whole_jobs
from jobledger.schemas import facts
from jobledger.schemas.batch import Batch


def test_sources_that_alternate_are_each_stored_in_one_batch_of_whole_jobs():
    life = [facts.submitted(1000), facts.finished(2000, "removed")]
    small = [
        Batch(source, "slurm", {str(job): [fact]}, records=1)
        for fact in life
        for job in range(100)
        for source in ("alpha", "beta")
    ]
    gathered = [(it.source, it.records, it.facts) for it in whole_jobs(iter(small))]
    whole = {str(job): life for job in range(100)}
    assert gathered == [("alpha", 200, whole), ("beta", 200, whole)]
