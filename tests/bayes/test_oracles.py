"""The textbook models against scikit-learn, on the same features."""

import math

import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

from demo.mail import make
from mailfilter.bayes import Bernoulli, Multinomial
from mailfilter.bayes.attributes import Categorical, Gaussian
from mailfilter.bayes.message_attributes import (
    discrete_attributes,
    numeric_attributes,
    ranged_attributes,
)
from mailfilter.message.parse import parse

TENNIS = """
sunny hot high calm no|sunny hot high windy no|overcast hot high calm yes|rain mild high calm yes
rain cool normal calm yes|rain cool normal windy no|overcast cool normal windy yes
sunny mild high calm no|sunny cool normal calm yes|rain mild normal calm yes
sunny mild normal windy yes|overcast mild high windy yes|overcast hot normal calm yes
rain mild high windy no
"""


@pytest.mark.parametrize(
    ("kind", "oracle"), [(Bernoulli, BernoulliNB), (Multinomial, MultinomialNB)]
)
@pytest.mark.parametrize("labels", [["ham", "spam"], ["ham", "newsletter", "receipt", "spam"]])
def test_word_models(kind, oracle, labels):
    taught = [
        (label, number) for rank, label in enumerate(labels) for number in range(8 + 3 * rank)
    ]
    features = kind.extract([parse(make(*pair)) for pair in taught])
    model = kind()
    for index, (label, _) in enumerate(taught):
        model.learn(features.message(index), label)
    mistake = kind.extract([parse(make("loud", 1))])
    model.unlearn(mistake, "ham", model.learn(mistake, "ham"))
    restored = kind(model.labels)
    model.table = model.table.packed()
    restored.make_room(len(model.roster), len(model.table.arrays()[1]))
    for array, held in zip(restored.arrays(), model.arrays(), strict=True):
        array[:] = held
    restored.restore()

    vocabulary = np.unique(features.slots)

    def matrix(batch):
        return [
            [(batch.segment(i) == word).sum() for word in vocabulary] for i in range(batch.messages)
        ]

    unseen = kind.extract([parse(make(name, 99)) for name in ("ham", "spam", "sly", "loud")])
    fitted = oracle(alpha=1).fit(matrix(features), [label for label, _ in taught])
    for ours in (model, restored):
        np.testing.assert_allclose(
            ours.scores(unseen), fitted.predict_joint_log_proba(matrix(unseen))
        )
        np.testing.assert_allclose(ours.probabilities(unseen), fitted.predict_proba(matrix(unseen)))


@pytest.mark.parametrize(("kind", "oracle"), [(Categorical, CategoricalNB), (Gaussian, GaussianNB)])
def test_attribute_models(kind, oracle):
    chance = np.random.default_rng(0)
    classes = chance.integers(3, size=120)
    rows = chance.normal(classes[:, None], 1 + classes[:, None], (120, 4))
    if kind is Categorical:
        rows = rows.round().clip(0, 3).astype(int)

    def attributes(row):
        return {
            str(n): str(value) if kind is Categorical else value
            for n, value in enumerate(row.tolist())
        }

    model = kind()
    for row, label in zip(rows, classes, strict=True):
        model.learn(attributes(row), str(label))
    outlier = attributes(np.full(4, 1e12))
    model.learn(outlier, "0")
    model.unlearn(outlier, "0")
    ours = [[model.probabilities(attributes(row))[label] for label in "012"] for row in rows]
    np.testing.assert_allclose(ours, oracle().fit(rows, classes).predict_proba(rows), atol=1e-7)


def test_play_tennis():
    names = ("outlook", "temperature", "humidity", "wind")
    model = Categorical(smoothing=0)
    for day in TENNIS.strip().replace("\n", "|").split("|"):
        *weather, play = day.split()
        model.learn(dict(zip(names, weather, strict=True)), play)
    joint = model.log_joint(dict(zip(names, ["sunny", "cool", "high", "windy"], strict=True)))
    assert {label: round(math.exp(value), 4) for label, value in joint.items()} == {
        "no": 0.0206,
        "yes": 0.0053,
    }
    assert model.probabilities({"outlook": "overcast"}) == {"no": 0, "yes": 1}


def test_a_message_s_attributes():
    digest = parse(make("ham", 1, Cc="a@x, b@x", In_Reply_To="<x@y>", body="AB cd http://x.yz"))
    assert discrete_attributes(digest) == {
        "body": "plain",
        "attachment": "no",
        "reply": "yes",
        "dmarc": "none",
    }
    assert numeric_attributes(digest) == pytest.approx(
        {"size": math.log2(18), "links": 1, "recipients": 2, "hops": 1, "capitals": 2 / 11}
    )
    assert ranged_attributes(digest) == {
        "size": "4",
        "links": "1",
        "recipients": "2",
        "hops": "1",
        "capitals": "1",
    }
