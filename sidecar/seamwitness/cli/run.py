import click


@click.command()
def run() -> None:
    raise click.UsageError("not built yet")
