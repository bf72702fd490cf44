"""`statnlp ngram`, and `statnlp change-lm-vocab`, which is that with -limit-vocab and -renorm."""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statnlp._models.arpa.source import comments_in
from statnlp._models.metadata import Metadata
from statnlp._runtime.output import Output, is_an_input, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp.compat._srilm.arpa import Loaded, ModelLoader, write_binary, write_listed_arpa
from statnlp.compat._srilm.inputs import (
    DEFAULT_ORDER,
    ByteText,
    Spelling,
    SrilmParser,
    amount,
    read_vocabulary,
    refuse_dropping_orders,
    refuse_sharing,
    report_memory,
    resources,
    vocabulary_text,
)
from statnlp.compat._srilm.listed import Editor, ListedTrie, mixed, with_shared_words
from statnlp.compat._srilm.perplexity import Mixture, write_perplexity, write_sentences
from statnlp.compat._stand_in import Parser, StandIn, natural
from statnlp.errors import InputError, OptionError, _warn

_NGRAM = """\
Stand in for SRILM's ngram: mix models, then prune, then write the result or measure its perplexity.

Example:
  statnlp ngram -order 4 -lm general.arpa -mix-lm domain.arpa -lambda 0.95 -write-lm mixed.arpa
  statnlp ngram -order 4 -lm mixed.arpa -ppl test.txt"""
_CHANGE_LM_VOCAB = """\
Stand in for SRILM's change-lm-vocab: drop the n-grams with unlisted words, and renormalise.

Example:
  statnlp change-lm-vocab -vocab words.txt -lm model.arpa -write-lm limited.arpa -subset"""
_MORE_MODELS = range(2, 10)
_ROUNDING = 1e-5  # Weights are copied from compute-best-mix, which prints six digits.


class _Component(NamedTuple):
    path: str
    weight: float
    order: int | None  # if one was given


def _ngram_parser() -> SrilmParser:
    parser = SrilmParser("ngram", "-lm FILE [FLAGS]", _NGRAM)
    _add_flags(parser, "More words, one a line.")
    parser.set_defaults(subset=False)
    return parser


def _change_lm_vocab_parser() -> SrilmParser:
    parser = SrilmParser("change-lm-vocab", "-vocab FILE -lm FILE [-write-lm FILE] [FLAGS]", _CHANGE_LM_VOCAB)
    parser.flag("-subset", "Only drop words. Otherwise new ones share what the dropped ones had.")
    _add_flags(parser, "The words that the model is to have, one a line.")
    parser.set_defaults(limit_vocab=True, renorm=True, write_lm="-")
    return parser


def _add_flags(parser: SrilmParser, vocabulary_help: str) -> None:
    flag = parser.flag
    parser.input("-lm", "The model.", required=True)
    flag("-order", "Discard longer n-grams. Default: 3.", "N", natural)
    parser.input("-vocab", vocabulary_help)
    flag("-limit-vocab", "Drop the n-grams that have a word outside -vocab.")
    parser.word_flags()
    parser.input("-mix-lm", "A model that takes the remaining weight. -mix-lm2 to -mix-lm9 add more.")
    flag("-lambda", "The weight of -lm. Default: 0.5. -mix-lambdaN is that of -mix-lmN.", "WEIGHT", amount)
    for digit in _MORE_MODELS:
        parser.input(f"-mix-lm{digit}")
    parser.numbered("-mix-lambda{}", "WEIGHT", amount, _MORE_MODELS)
    flag("-read-mix-lms", "-lm lists models, as lines of FILE -weight W -order N.")
    flag("-bayes", "With 0, mix at each token, and not into one model.", "0", natural)
    flag("-renorm", "Compute the back-off weights again.")
    parser.pruning_flags()
    parser.input("-prune-history-lm", "For -prune, take the probabilities of histories from this model.")
    flag("-prune-lowprobs", "Drop n-grams that are less probable than backing off.")
    flag("-write-lm", "Write the model here.", "FILE")
    flag("-write-bin-lm", "Write it here as a binary file of statnlp.", "FILE")
    flag("-write-vocab", "Write its words here.", "FILE")
    flag("-gen", "Print this many random sentences.", "N", natural)
    flag("-seed", "Make -gen repeatable.", "N", int)
    parser.input("-ppl", "Print the perplexity of this text.")
    levels = "With 1, -ppl shows each sentence; with 2, each word; with 3, the sum over all words."
    flag("-debug", levels, "LEVEL", natural, default=0)
    flag("-cache", argparse.SUPPRESS, "0", natural)
    parser.ignored(
        "-float-counts -cache-served-ngrams -simple-classes -no-reorder -decipher-nobackoff",
        "-bayes-scale -cache-lambda -dynamic-lambda -adapt-marginals-beta -expand-exact -multi-char "
        "-count-order -max-nbest -decipher-order -decipher-lmw -decipher-wtw",
    )
    parser.resource_flags()


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    components = _listed_components(parser, flags) if flags.read_mix_lms else _components(parser, flags)
    edits = bool(flags.renorm or flags.prune or flags.prune_lowprobs)
    writes = flags.write_lm is not None or flags.write_bin_lm is not None
    is_dynamic = flags.bayes is not None and len(components) > 1
    _check(parser, flags, is_dynamic, needs_one_model=edits or writes)
    paths = _output_paths(parser, flags, [component.path for component in components])
    spelling, weights = Spelling.of(flags), np.array([component.weight for component in components])
    loader = ModelLoader(
        spelling=spelling,
        vocabulary=None
        if flags.vocab is None
        else read_vocabulary(flags.vocab, flags.tolower, not flags.limit_vocab),
        limits_words=flags.limit_vocab,
        is_verbose=flags.debug > 0,
        scores_text=flags.ppl is not None,
        rewrites=writes,
        uses_lower_orders=edits or flags.no_sos or (len(components) > 1 and not is_dynamic),
    )
    with ExitStack() as stack:
        outputs = {name: stack.enter_context(Output(path)) for name, path in paths.items()}
        allowed = resources(flags)
        workspace = stack.enter_context(Workspace(allowed.threads, allowed.progress))  # It has no budget.
        loaded = [_load(component, loader, paths, workspace) for component in components]
        metadata = _metadata(loaded, flags.tolower) if writes else Metadata()
        models = with_shared_words([each.trie for each in loaded], workspace)
        del loaded
        if len(models) > 1 and not is_dynamic:
            models = [mixed(models, weights, workspace)]
        if not flags.subset:
            models = [loader.with_vocabulary(model, flags.renorm, workspace) for model in models]
        if edits:
            models = [_edited(models.pop(), flags, loader, workspace)]
        report_memory(flags)
        if output := outputs.get("-write-lm"):
            is_rewritten = is_an_input(output.path, [component.path for component in components])
            output.write((comments_in(output.path) if is_rewritten else b"") + metadata.line(output.path))
            write_listed_arpa(output, models[0], workspace)
        if output := outputs.get("-write-bin-lm"):
            write_binary(output, models[0], metadata, workspace)
        if output := outputs.get("-write-vocab"):
            is_word = np.arange(len(models[0].vocabulary)) > 0
            is_word[0] = any(model.levels[0].listed[0] for model in models)
            output.write(vocabulary_text(models[0].vocabulary.words, is_word, spelling.unknown))
        if flags.gen:
            with Output("-") as output:
                write_sentences(output, Mixture(models, weights), flags.gen, flags.seed, flags.unk)
        if flags.ppl is not None:
            with Output("-") as output:
                write_perplexity(output, flags.ppl, Mixture(models, weights), flags, workspace)


def _check(parser: Parser, flags: argparse.Namespace, is_dynamic: bool, needs_one_model: bool) -> None:
    if flags.limit_vocab and flags.vocab is None:
        parser.error("give -vocab, the words to keep")
    if flags.order == 0:
        parser.error("-order must be at least 1")
    if flags.cache:
        parser.error("-cache above 0 is not supported")
    if is_dynamic and flags.bayes:
        parser.error("-bayes above 0 is not supported")
    if is_dynamic and needs_one_model:
        parser.error("-bayes 0 makes no single model to change or write; leave it out")
    if flags.ppl is not None:
        if flags.debug > 3:
            _warn("with -ppl, -debug above 3 shows what 3 does")
        ByteText([flags.ppl]).size()  # Refuses a missing text before any model is read.


def _output_paths(parser: Parser, flags: argparse.Namespace, models: list[str]) -> dict[str, str]:
    paths = {
        "-write-lm": flags.write_lm,
        "-write-bin-lm": flags.write_bin_lm,
        "-write-vocab": flags.write_vocab,
    }
    others = [flags.ppl, flags.vocab, flags.prune_history_lm, flags.lm if flags.read_mix_lms else None]
    refuse_sharing(parser, [*others, *models], paths.values())
    for name, path in paths.items():  # `_load` says whether a model may be edited in place.
        refuse_overwriting(path, [*others, *models] if name == "-write-vocab" else others, name)
    return {name: path for name, path in paths.items() if path is not None}


def _load(
    component: _Component, loader: ModelLoader, outputs: dict[str, str], workspace: Workspace
) -> Loaded:
    """Refuses an output that would replace the model with less than it holds, unless a flag asks for that."""
    loaded = loader.load(component.path, component.order or DEFAULT_ORDER, workspace)
    for name, path in outputs.items():
        if is_an_input(path, [component.path]):
            if name != loaded.writer:
                raise OptionError(
                    f"{path} is also an input, and {name} writes another format; choose another file"
                )
            if component.order is None:
                refuse_dropping_orders(path, loaded.file_order)
    return loaded


def _metadata(loaded: list[Loaded], lowercase: bool) -> Metadata:
    """For the result. A model that names no tokenizer is taken to be of text that the others' had split."""
    tokenizers = {each.metadata.tokenizer for each in loaded if each.metadata.tokenizer.changes_text}
    if len(tokenizers) > 1:
        _warn("the models name different tokenizers, so their mixture names none")
    if len(tokenizers) != 1:
        return Metadata() if loaded[1:] else loaded[0].metadata
    (tokenizer,) = tokenizers
    tokenizer = replace(tokenizer, lowercase=tokenizer.lowercase or lowercase)
    return Metadata(tokenizer, {} if loaded[1:] else loaded[0].metadata.training)


def _edited(
    model: ListedTrie, flags: argparse.Namespace, loader: ModelLoader, workspace: Workspace
) -> ListedTrie:
    editor = Editor(model, workspace)
    if flags.renorm:
        editor.renormalise()
    if flags.prune:
        histories = None
        if flags.prune_history_lm is not None:
            loader = loader._replace(scores_text=False, rewrites=False)
            histories = loader.load(flags.prune_history_lm, max(1, model.order - 1), workspace).trie
        editor.prune(flags.prune, flags.minprune, histories)
    if flags.prune_lowprobs:
        editor.prune_low_probabilities(flags.minprune)
    return editor.trie


def _components(parser: Parser, flags: argparse.Namespace) -> list[_Component]:
    given, more = vars(flags), []
    for digit in _MORE_MODELS:
        path, weight = given[f"mix_lm{digit}"], given[f"mix_lambda{digit}"]
        if path is not None:
            more.append(_Component(path, weight or 0, flags.order))
        elif weight and flags.mix_lm is not None:
            parser.error(f"-mix-lambda{digit} needs -mix-lm{digit}")
    if flags.mix_lm is None:
        if more:
            parser.error("-mix-lm2 and later need -mix-lm")
        if given["lambda"] not in (None, 1):
            _warn("without -mix-lm, -lambda has no effect")
        return [_Component(flags.lm, 1, flags.order)]
    first = 0.5 if given["lambda"] is None else given["lambda"]
    rest = 1 - first - sum(component.weight for component in more)
    if rest < -_ROUNDING:
        parser.error(f"-lambda and -mix-lambdaN add up to {1 - rest:g}; they may be at most 1")
    return [
        _Component(flags.lm, first, flags.order),
        _Component(flags.mix_lm, max(rest, 0), flags.order),
        *more,
    ]


def _listed_components(parser: Parser, flags: argparse.Namespace) -> list[_Component]:
    if any(value is not None for name, value in vars(flags).items() if name.startswith("mix_lm")):
        parser.error("-read-mix-lms takes all models from the list in -lm")
    if vars(flags)["lambda"] is not None:
        _warn("with -read-mix-lms, -lambda has no effect")
    text, components = ByteText([flags.lm]), []
    for number, fields in text.fields():
        try:
            options = dict(zip(fields[1::2], fields[2::2], strict=True))
            weight, order = amount(options.pop("-weight", "1")), natural(options.pop("-order", "0"))
            if options.pop("-type", "ARPA").upper() != "ARPA" or options:
                raise ValueError
        except (ValueError, argparse.ArgumentTypeError):
            shown = " ".join(fields)[:80]
            raise InputError(
                f"{text.name}, line {number}: {shown!r} is not FILE -weight W -order N -type ARPA"
            ) from None
        components.append(_Component(fields[0], weight, order or flags.order))
    if not (total := sum(component.weight for component in components)):
        raise InputError(f"{text.name} lists no model with a weight above 0")
    return [component._replace(weight=component.weight / total) for component in components]


ngram = StandIn("ngram", _ngram_parser, _run, {"threads": "--threads"})
change_lm_vocab = StandIn("change-lm-vocab", _change_lm_vocab_parser, _run, {"threads": "--threads"})
