import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from statnlp.classify import DocumentModel, NaiveBayes
from statnlp.cluster import MultinomialMixture, agreement, read_documents


def test_published_accuracy_and_cluster_quality(data):
    path = data / "20-newsgroups.jsonl.gz"
    posts = read_documents(path, label_field="label", id_field="split")
    counts = CountVectorizer(stop_words="english", min_df=5, max_df=0.5).fit_transform(posts)
    labels, training = np.array(posts.labels), np.array(posts.names) == "train"
    model = NaiveBayes().fit(counts[training], labels[training])
    assert round(model.score(counts[~training], labels[~training]), 4) == 0.8064
    assert agreement(labels, MultinomialMixture(20, random_state=0).fit_predict(counts)).nmi >= 0.68


def test_five_labels_a_class(data):
    posts = read_documents(data / "20-newsgroups.jsonl.gz", label_field="label", id_field="split")
    texts, labels = np.array(posts.texts, object), np.array(posts.labels)
    training, random = np.array(posts.names) == "train", np.random.default_rng(0)
    few = np.full(len(labels), None)
    for name in np.unique(labels):
        few[random.choice(np.flatnonzero(training & (labels == name)), 5, replace=False)] = str(name)
    model = DocumentModel(NaiveBayes()).fit(texts[training], few[training])
    assert np.mean(model.predict(texts[~training]) == labels[~training]) >= 0.58
