import click

from omk_runtime.cli import options


@click.group("cache", invoke_without_command=True)
@options.as_json
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show how much the cache of answers holds, or clear it."""
    if context.invoked_subcommand:
        return
    from omk_runtime.report import figures, rows
    from omk_runtime.store.cache import contents
    from omk_runtime.store.folder import CACHE

    held = contents()
    if as_json:
        click.echo(rows.as_json({"path": str(CACHE), **held._asdict()}))
    elif held.oldest_s is None:
        click.echo("The cache is empty. A suite uses it if it has a line such as `cache: 7d`.")
    else:
        size, oldest = f"{held.bytes / 1e6:,.1f} MB", figures.age(held.oldest_s)
        click.echo(f"{CACHE} holds {figures.count(held.answers, 'answer')} in {size}, up to {oldest} old.")


@command.command()
@click.option("--older-than", metavar="AGE", help="Keep newer answers: 2d, 12h or 30m.")
def clear(older_than: str | None) -> None:
    """Remove answers from the cache. Stored runs keep their own copies."""
    from omk_runtime.report import figures
    from omk_runtime.store import cache
    from omk_runtime.suite.ages import read_age

    cache.clear(read_age(older_than) if older_than else 0)
    click.echo(f"The cache now holds {figures.count(cache.contents().answers, 'answer')}.")
