"""Stand-ins for KenLM's programs."""

from statnlp._models.base import ArpaDialect

KENLM_DIALECT = ArpaDialect(
    other_unks=(b"<UNK>",),
    merges_unks=True,
    takes_copied_eos=True,
    missing_markers_are_unk=True,
    any_bytes=True,
)
