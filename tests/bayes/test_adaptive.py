import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demo.mail import make
from mailfilter.bayes import Adaptive, Multinomial, features
from mailfilter.bayes.folding import fold
from mailfilter.message.digest import Digest
from mailfilter.message.parse import parse

KINDS = ["ham", "spam", "sly", "loud", "receipt"]


def extract(*arguments, **headers):
    return Adaptive.extract([parse(make(*arguments, **headers))])


def spam_model(count=40):
    model = Adaptive(["ham", "spam"], two_labels=True)
    for number in range(count):
        for label in model.labels:
            model.learn(extract(label, number), label)
    return model


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("Vi\u200bag\xadra", "viagra"),
        ("Viаgrа оffеr", "viagra offer"),
        ("𝐕𝐢𝐚𝐠𝐫𝐚 ＦＲＥＥ", "viagra free"),
        ("Café Cre\u0300me STRAẞE", "cafe creme strasse"),
        ("ПРИВЕТ, сосед", "привет, сосед"),
        ("ΟΔΌΣ", "οδοσ"),
        ("مَرحبًا", "مرحبا"),
        ("안녕 하세요", "안녕 하세요"),
        ("代开发票ok。สวัส", "代 开 发 票 ok ส ว ั ส"),
    ],
)
def test_folding(disguised, plain):
    assert fold(disguised).lower().split() == plain.split()


@pytest.mark.parametrize(
    ("ham", "spam"),
    [
        ("明天下午开会讨论项目进度请准时参加", "本公司代开各类发票价格优惠欢迎来电"),
        ("明日の会議の資料を確認してください", "無料で今すぐ稼げる副業のご案内です"),
        ("พรุ่งนี้ประชุมทีมเวลาบ่ายสองโมง", "สมัครวันนี้รับเครดิตฟรีคาสิโนออนไลน์"),
    ],
)
def test_text_without_spaces_is_recognised_from_its_pieces(ham, spam):
    model = Adaptive(["ham", "spam"], two_labels=True)
    for label, text in (("ham", ham), ("spam", spam)):
        model.learn(Adaptive.extract([Digest(text=text)]), label)
    scores = model.parts(
        Adaptive.extract([Digest(text=text[7:] + text[:4]) for text in (ham, spam)])
    )
    assert scores[0, 1, features.TEXT] < -0.1 < 0.1 < scores[1, 1, features.TEXT]


def test_image_only_mail_is_known_by_its_links():
    def picture(number, host):
        body = f'<a href="http://{host}/{number}"><img src="http://{host}/{number}.png"></a>'
        return extract("ham", number, Content_Type="text/html", body=body)

    model = Adaptive(["ham", "spam"], two_labels=True)
    for number in range(10):
        model.learn(picture(number, "photos.example"), "ham")
        model.learn(picture(number, "casino.example"), "spam")
    ham, spam = (
        model.parts(picture(99, host))[0, 1, features.TEXT]
        for host in ("photos.example", "casino.example")
    )
    assert ham < 0 < spam


@pytest.mark.parametrize("messages", [4, 20, 400])
@pytest.mark.parametrize("share_before", [0, 0.5, 1])
def test_visible_padding_does_not_hide_spam(messages, share_before):
    model = spam_model()
    padding = [parse(make("ham", number)).text for number in range(messages)]
    padding.insert(int(share_before * messages), parse(make("spam", 100)).text)

    def score(raw):
        return model.scores(model.extract([parse(raw)]))[0, 1]

    assert score(make("spam", 100, body=" ".join(padding))) > 0.3
    assert score(make("ham", 100, body=" ".join(padding))) < 0


@given(st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=5))
def test_a_batch_gives_each_message_the_features_that_it_has_alone(texts):
    digests = [
        Digest(subject=" ".join(subject.split()), text=" ".join(text.split()))
        for subject, text in texts
    ]
    for kind in (Adaptive, Multinomial):
        batch = kind.extract(digests)
        for index, digest in enumerate(digests):
            assert batch.message(index).pack() == kind.extract([digest]).pack()


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(KINDS), st.sampled_from("abc")), max_size=8), st.randoms()
)
def test_unlearning_in_any_order_leaves_no_trace(lessons, chance):
    model = Adaptive(bits=12)
    taught = [
        (one := extract(kind, n), label, model.learn(one, label))
        for n, (kind, label) in enumerate(lessons)
    ]
    chance.shuffle(taught)
    for lesson in taught:
        model.unlearn(*lesson)
    assert not len(model.table.packed().arrays()[1])
    assert not any(model.lessons)


@pytest.mark.parametrize("kind", KINDS)
def test_the_features_contributions_add_up_to_the_score(kind):
    model, message = spam_model(10), extract(kind, 100)
    assert model.contributions(message, "spam").sum() == pytest.approx(
        model.scores(message)[0, 1], abs=1e-4
    )


def test_features_change_only_with_their_version():
    """If this fails, raise features.VERSION, so that lessons are refitted. Then update the hash."""
    digests = [parse(make(kind, 1, Subject="Grüße 你好")) for kind in KINDS]
    slots = np.concatenate([kind.extract(digests).slots for kind in (Adaptive, Multinomial)])
    assert (features.VERSION, hashlib.sha256(slots.astype("<u4")).hexdigest()[:12]) == (
        3,
        "7a85969e0b00",
    )
