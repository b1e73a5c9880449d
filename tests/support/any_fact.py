"""Facts of every kind, close enough in time to contradict each other."""

from hypothesis import strategies as st

from jobledger.schemas import facts

times = st.integers(1_700_000_000, 1_700_000_030).map(lambda second: second * 1000)
laps = st.integers(0, 1)
flags = st.booleans()
steps = st.sampled_from([1, 2, 4])
states = st.sampled_from(facts.END_STATES)
outcomes = st.sampled_from(["completed", "failed", "evicted", "requeued", "removed"])


def maybe(values):
    return st.none() | values


amounts = maybe(st.integers(0, 8))
durations = maybe(st.integers(0, 40_000))
any_fact = st.one_of(
    st.builds(facts.submitted, times, st.integers(0, 3), lap=laps),
    st.builds(facts.described, times, laps, user=maybe(st.sampled_from("ab")), cores=amounts),
    st.builds(facts.eligible, times, flags, lap=laps),
    st.builds(facts.waiting, times, st.sampled_from(facts.WAITING_PHASES), lap=laps),
    st.builds(facts.released, times, lap=laps),
    st.builds(
        facts.run, times, laps, ended_at=maybe(times), outcome=maybe(outcomes), cores=amounts,
        executing_at=maybe(times), cpu=durations, suspended=durations, over_by=maybe(times),
        suspension_is_free=maybe(flags), output_at=maybe(times), alive_at=maybe(times),
    ),
    st.builds(facts.staging_in, times, steps, lap=laps),
    st.builds(facts.executing, times, maybe(st.just("node")), amounts, lap=laps),
    st.builds(facts.alive, times, amounts),
    st.builds(facts.suspended, times, flags),
    st.builds(facts.resumed, times),
    st.builds(facts.staging_out, times, steps),
    st.builds(facts.broken, times, flags),
    st.builds(facts.disconnected, times, flags),
    st.builds(facts.reconnected, times),
    st.builds(facts.run_ended, times, outcomes, st.integers(0, 2), lap=laps),
    st.builds(facts.used, times, durations, durations, amounts, amounts),
    st.builds(facts.finished, times, states, final=flags, ends_run=flags),
    st.builds(facts.totals, times, runs=amounts, wall=durations, first_started_at=maybe(times)),
    st.builds(facts.progress, times, st.just(1_700_000_000_000), durations),
    st.builds(facts.watched, times),
    st.builds(facts.either, st.builds(facts.executing, times), st.just(3_600_000)),
)  # fmt: skip
