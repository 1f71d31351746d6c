import click


@click.command()
def rule() -> None:
    raise click.UsageError("not built yet")


@click.command()
def acknowledge() -> None:
    raise click.UsageError("not built yet")
