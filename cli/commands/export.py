"""`lid export`: scores as a submission to one of NIST's evaluations."""

from pathlib import Path

import click

from ..options import PATH, output_option


@click.command()
@click.argument("kind", type=click.Choice(["lre09", "lre22", "ivector-challenge"]))
@click.argument("scores", type=PATH)
@output_option("The submission to write.")
@click.option("--data", type=PATH, help="Write every clip of this data, in its order.")
def export(kind: str, scores: Path, output: Path, force: bool, data: Path | None) -> None:
    """Write SCORES in a NIST evaluation's submission format.

    Example: lid export lre22 scores.tsv --data eval.tsv -o submission.tsv
    """
    from lid.evaluation.submissions import export_scores

    export_scores(kind, scores, output, data, force)


COMMANDS = [export]
