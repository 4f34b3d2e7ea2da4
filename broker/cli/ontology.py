"""ontology."""


import click

from broker.cli.common import count, home_option, json_option, open_broker, print_json, table, tell, wording_options


@click.group()
@home_option
def ontology() -> None:
    """The concepts that variables are matched to."""


@ontology.command()
@click.argument("name")
@click.option("--unit", default="", help="As the provider writes it.")
@click.option("--medium", default="", help="Such as surface water, groundwater or air.")
@wording_options
@json_option
@home_option
def match(name: str, unit: str, medium: str, language: str, vocabulary: str, as_json: bool) -> None:
    """Show the concept and the unit that a provider's variable would get."""
    from broker.orchestrator.vocabulary import Wording, matched

    found = matched(open_broker().ontology, name, unit, medium, Wording(language, vocabulary))
    if as_json:
        return print_json(found)
    return table(
        [key.upper().replace("_", " ") for key in found], [[found["concept"] or "none", *list(found.values())[1:]]]
    )


@ontology.command()
@click.argument("term", nargs=-1, required=True)
@wording_options
@json_option
@home_option
def expand(term: tuple[str, ...], language: str, vocabulary: str, as_json: bool) -> None:
    """Show the concepts that a search would be widened to."""
    from broker.orchestrator.vocabulary import Wording, expanded

    found = expanded(open_broker().ontology, " ".join(term), Wording(language, vocabulary))
    if as_json:
        return print_json(found)
    rows = [
        (each["concept"], each["label"], each["unit"], ", ".join(each["labels"].values())) for each in found["concepts"]
    ]
    return table(("CONCEPT", "LABEL", "UNIT", "ALSO"), rows) if rows else tell("it names no concept")


@ontology.command()
@json_option
@home_option
def unmatched(as_json: bool) -> None:
    """List the variables that have no concept. `source set ID --set concept=NAME:CONCEPT` gives one."""
    from broker.orchestrator import vocabulary

    found = vocabulary.unmatched(open_broker().gate())
    if as_json:
        return print_json([each._asdict() for each in found])
    return table(("SOURCE", "CODE", "NAME", "UNIT", "SERIES"), found) if found else tell("every variable has a concept")


@ontology.command("import")
@click.argument("file")
@home_option
def import_(file: str) -> None:
    """Add a SKOS file's concepts and labels, and match every record anew."""
    summary, changed = open_broker().import_ontology(file)
    added = f"{count(summary.added, 'new concept')}, {summary.extended:,} extended, {count(summary.labels, 'label')}"
    click.echo(f"Imported {summary.name}: {added}; {count(changed, 'record')} changed")


@ontology.command()
@click.argument("name")
@home_option
def remove(name: str) -> None:
    """Take back the import of the file of that name."""
    click.echo(f"Removed {name}; {count(open_broker().remove_ontology(name), 'record')} changed")


@ontology.command()
@home_option
def rematch() -> None:
    """Match every record anew, as after an upgrade, without a harvest."""
    click.echo(f"{count(open_broker().rematch(), 'record')} changed")
