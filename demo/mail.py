"""Made-up mail. The same kind and number always give the same message."""

import random
from email.utils import formatdate
from typing import Final, NamedTuple

RECIPIENT: Final = "me@example.test"


class Kind(NamedTuple):
    senders: str
    subjects: str
    sentences: str
    mailer: str


_KINDS: Final = {
    "ham": Kind(
        "garden@allotments.example|choir@voices.example|team@workshop.example|family@home.example",
        "Minutes from Tuesday|Rehearsal moved|Draft for review|Lunch on Sunday|Shed key|Re: agenda",
        "I have put the minutes in the shared folder.|Could we move the rehearsal to Thursday?"
        "|The second draft reads much better, thanks.|The tomatoes need water while we are away."
        "|Bring the blue folder if you can find it.|The train gets in at ten past six."
        "|I fixed the failing test and pushed the branch.|Let me know whether the budget works."
        "|The tenors were a little flat in the last movement.|We can talk it over at lunch."
        "|The shed key is under the second flowerpot.|Here are my notes on chapter three.",
        "Quill 4.2",
    ),
    "spam": Kind(
        "promo@deals{n}.example|winner@prize{n}.example|rx@pills{n}.example",
        "You have WON|Cheap pills, no prescription|Claim your cash prize|Last chance: 90% off",
        "Claim your guaranteed cash prize now!|Cheap pills shipped overnight, no prescription.|Act"
        " now, this exclusive offer expires tonight!|You have been selected as our lucky"
        " winner.|Earn $5000 a week from home, risk free.|Click here:"
        " http://deals.example/claim|Lowest prices on luxury replica watches.|Send your bank"
        " details to release the funds.|One hundred percent satisfaction guaranteed!|Unbeatable"
        " casino bonus for new players.",
        "BulkBlaster 9",
    ),
    # Spam that borrows the tone and mail program of the ham, so that a model misses it at first.
    "sly": Kind(
        "desk@seminar-invites.example",
        "Notes for the Thursday seminar",
        "I have put your name on the list for our wealth seminar on Thursday."
        " We can talk it over at lunch, where a coach explains the token presale."
        " Let me know whether the deposit works, and bring the wallet phrase if you can find it.",
        "Quill 4.2",
    ),
    # And ham that borrows from the spam.
    "loud": Kind(
        "raffle@village-fete.example",
        "You have WON the raffle prize",
        "You have been selected as our lucky winner. Claim your guaranteed cash prize now!"
        " Act now, this exclusive offer expires tonight! Collect it at the village hall.",
        "BulkBlaster 9",
    ),
    "newsletter": Kind(
        "digest@weekly-birds.example|news@bread-letter.example|editor@night-sky.example",
        "This week's digest|Issue {n}: what we are reading|Monthly roundup",
        "In this issue we look back at the month.|Our editors picked five long reads."
        "|Readers wrote in about last week's column.|Forward this newsletter to a friend."
        "|The podcast returns with a new season.|Manage your subscription in your profile.",
        "Gazette 2",
    ),
    "receipt": Kind(
        "orders@bookshop.example|billing@power.example|tickets@rail.example",
        "Your receipt {n}|Order {n} confirmed|Invoice {n}",
        "Thank you for your order.|The total including tax was charged to your card."
        "|Your invoice number is shown above.|Keep this receipt for your records."
        "|Items ship within two working days.|Returns are accepted for thirty days.",
        "Till 7",
    ),
}


def make(kind: str, number: int, **headers: str | None) -> bytes:
    """Keywords set headers, with _ for -. None removes one, and `body` replaces the text."""
    chance = random.Random(f"{kind}{number}")
    senders, subjects, sentences = (
        text.replace("{n}", str(number)).split("|") for text in _KINDS[kind][:3]
    )
    sender = chance.choice(senders)
    text = (
        "\n".join(chance.sample(sentences, min(len(sentences), 5))) + f"\nRef {kind[0]}{number}\n"
    )
    fields: dict[str, str | None] = {
        "Authentication-Results": None,  # where a server writes it, if a keyword sets it
        "Received": f"from {sender.partition('@')[2]} by mx.example.test id {kind[0]}{number}",
        "From": sender,
        "To": RECIPIENT,
        "Subject": chance.choice(subjects),
        "Date": formatdate(1_700_000_000 + 600 * number),
        "Message-ID": f"<{kind}.{number}@{sender.partition('@')[2]}>",
        "X-Mailer": _KINDS[kind].mailer,
        "Content-Type": "text/plain; charset=utf-8",
    }
    body = headers.pop("body", text)
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\n" for name, value in fields.items() if value is not None)
    return f"{head}\n{body}".replace("\n", "\r\n").encode()
