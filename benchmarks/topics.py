"""The topic mixture beside the plain model on 20 Newsgroups: `python -m benchmarks.topics POSTS`."""

import time

import click

from statnlp.cluster import read_documents
from statnlp.topics import TopicMixture


@click.command()
@click.argument("posts", type=click.Path(exists=True, dir_okay=False))
@click.option("-k", "n_topics", default=20, type=click.IntRange(1), help="The number of topics.")
def main(posts: str, n_topics: int) -> None:
    """POSTS is 20 Newsgroups by date, as JSON Lines with the fields text and split."""
    documents = read_documents(posts, id_field="split")
    train, test = (
        [text for text, split in zip(documents, documents.names, strict=True) if split == name]
        for name in ("train", "test")
    )
    started = time.perf_counter()
    mixture = TopicMixture.train(train, n_topics, tokenizer="words", lowercase=True)
    print(f"Trained on {len(train):,} posts in {time.perf_counter() - started:.1f} s.\n")
    print("| Model | Perplexity | Excluding OOVs | Seconds to score |\n|---|---|---|---|")
    for name, model in (("Plain", mixture.general), ("Topic mixture", mixture)):
        started = time.perf_counter()
        result = model.evaluate(test)
        figures = f"{result.perplexity:.1f} | {result.perplexity_excluding_oovs:.1f}"
        print(f"| {name} | {figures} | {time.perf_counter() - started:.2f} |")


if __name__ == "__main__":
    main()
