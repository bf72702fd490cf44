"""Options of the commands that write a language model."""

import click

from statnlp.cli._options import INPUT, input_option, together
from statnlp.formats._registry import FORMATS

model_out = together(
    click.option(
        "--out",
        required=True,
        metavar="MODEL",
        help="The file to write: ARPA for -, .arpa or .lm, KenLM's for .klm or .binary, or else binary.",
    ),
    click.option("--format", type=click.Choice(sorted(FORMATS)), help="Overrides what --out implies."),
    click.option(
        "--bits", type=int, metavar="N", help="Quantise each value to N bits, where the format can."
    ),
    click.option(
        "--write-unk", metavar="WORD", help="Spell the unknown word so in ARPA; none leaves it out."
    ),
)
lacking_words = input_option(
    "--vocab", type=INPUT, metavar="FILE", help="The words of a KenLM file built without them."
)
