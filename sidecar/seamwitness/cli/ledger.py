import click


@click.command()
def ledger() -> None:
    raise click.UsageError("not built yet")
