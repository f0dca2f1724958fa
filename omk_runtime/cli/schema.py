import json

import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of omk.yaml, for editors.

    \b
    Save it:  omk schema > omk.schema.json
    and start the suite with this line:
      # yaml-language-server: $schema=omk.schema.json
    """
    from omk_runtime.suite import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
