"""What `run` and `worker` do besides reading and storing facts.

Each module here has `run(session, stop, once)`. It gets a thread of its own, and returns when
`stop` is set, or at once if it is not configured. With `once`, it is called after the sources
have been read, to do one round. One that sets `WITH_CONNECT = True` also runs in `connect`.
"""
