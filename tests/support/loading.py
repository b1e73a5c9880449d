"""Fills a ledger in this process, which is much quicker than the command."""

from jobledger.connectors.base import InputFile, ReadOptions, connector_modules


def batches_of(*paths, source=None, **options):
    """What the connector that recognises the first file makes of them all."""
    files = [InputFile(path, str(path)) for path in paths]
    options = ReadOptions(**options)
    connector = next(
        module
        for module in connector_modules("files").values()
        if module.recognises(files[0].head(), options)
    )
    batches = list(connector.read(files, options))
    for batch in batches:
        batch.source = source or batch.source or batch.scheduler
    return batches


def load(session, *paths, source=None, **options):
    session.send(batches_of(*paths, source=source, **options))


def view(session, name, source=None):
    """A view's rows in a fixed order, without the columns that name the source or the version."""
    where = "WHERE source = {source:String}" if source else ""
    query = f"SELECT * EXCEPT (source, version) FROM {name} {where} ORDER BY ALL"
    return session.ledger.table(query, {"source": source} if source else None).dicts()
