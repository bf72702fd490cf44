import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from statnlp.classify import NaiveBayes
from statnlp.cluster import MultinomialMixture, agreement, read_documents


def test_published_accuracy_and_cluster_quality(data):
    path = data / "20-newsgroups.jsonl.gz"
    posts = read_documents(path, label_field="label", id_field="split")
    counts = CountVectorizer(stop_words="english", min_df=5, max_df=0.5).fit_transform(posts)
    labels, training = np.array(posts.labels), np.array(posts.names) == "train"
    model = NaiveBayes().fit(counts[training], labels[training])
    assert round(model.score(counts[~training], labels[~training]), 4) == 0.8064
    assert agreement(labels, MultinomialMixture(20, random_state=0).fit_predict(counts)).nmi >= 0.64
