"""`word_classes`."""

from contextlib import ExitStack
from typing import Any

from statnlp.counts._sources import CountFiles, TrainingText
from statnlp.lm._counting import TextOrCounts, unwrapped
from statnlp.ngram._limits import WordList, WordOptions
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._resources import Resources
from statnlp.storage._streams import PathLike
from statnlp.text._corpus import files_of
from statnlp.text._tokenizer import TokenizerOptions
from statnlp.wordclasses._exchange import Bigrams, check_class_count
from statnlp.wordclasses._word_classes import WordClasses


def word_classes(
    text: TextOrCounts | None = None,
    k: int = 100,
    *,
    read_counts: CountFiles | None = None,
    vocab: WordList | None = None,
    lexicon: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    fold: bool | None = None,
    unk: str | None = None,
    verify: bool = True,
    out: PathLike | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> WordClasses:
    """Put words that have the same neighbours in the same class, by the exchange algorithm.

    k: the number of classes, from 1 to 4,000.
    out: also save the classes, as `WordClasses.save` does.

    The other arguments are those of `train`. The result depends only on the text's bigram counts.
    """
    k = check_class_count(k)
    refuse_overwriting(out, files_of(text, vocab, lexicon, tokenizer), "out")
    with ExitStack() as stack:
        output = None if out is None else stack.enter_context(Output(out))
        reading = TokenizerOptions(tokenizer, lowercase, unk, fold)
        words = WordOptions(vocab, min_count, vocab_size, lexicon)
        resources = Resources(threads, progress, memory, temp_dir, executor)
        workspace = stack.enter_context(resources.workspace("finding classes"))
        source = TrainingText(unwrapped(text), 2, reading, words, workspace, read_counts, verify)
        source.refuse_replacing(out)
        source.add_text_counts(workspace)
        trie = source.count(workspace)
        classes = WordClasses._of(trie, *Bigrams(trie, [k], workspace).cluster())
        if output is not None:
            classes._write(output)
        return classes
