"""Made-up codes, password resets and receipts from firms, and the phishing that copies them."""

import random

from demo.mail import make

SERVER = "mx.example.test"
FIRMS = [
    ("Fjord Air", "fjordair.example"),
    ("Kestrel Books", "mail.kestrel.example"),
    ("The Copper Kettle", "copper-kettle.example"),
    ("Northwind Bank", "northwindbank.example"),
    ("Lumen", "getlumen.example"),
    ("Ida at Pebble", "pebble.example"),
    ("Bäckerei Sonnig", "backerei-sonnig.example"),
    ("Tram & Rail Tickets", "trt.example"),
    ("Otter Post Support", "notify.otterpost.example"),
    ("Marta's Garden", "martasgarden.example"),
    ("Quillo Security", "quillo.example"),
    ("Vélo Rapide", "velorapide.example"),
    ("Hazel Insurance", "hazel.example"),
    ("Team Zephyr", "zephyrapp.example"),
    ("Blue Heron Hotels", "blueheron.example"),
    ("Nimbus Cloud", "accounts.nimbuscloud.example"),
]
_IMPERSONATED = ["Atlas Bank", "Parcelway", "Streamly", "Cointrust", "Megamart", "Telvia Mobile"]
_TEXTS = [
    ("Your {firm} code is {n}", "Enter {n} to verify your account. It expires in ten minutes."),
    ("Reset your password", "We got a request to reset your {firm} password. Confirm it here."),
    ("Your receipt {n}", "Thank you for your payment to {firm}. View your invoice and account."),
    ("Confirm your address", "Click below to verify your email and activate your {firm} account."),
    ("New sign-in to {firm}", "We noticed a new sign-in. If it was not you, secure your account."),
    ("Ihr Bestätigungscode: {n}", "Geben Sie {n} ein, um Ihr Konto bei {firm} zu bestätigen."),
    ("Your parcel {n} is on its way", "Track your {firm} delivery and confirm your details."),
]


def results(domain, dmarc="pass"):
    dkim = f"dkim=pass header.d={domain}" if dmarc == "pass" else "dkim=none"
    return f"{SERVER}; {dkim}; dmarc={dmarc} header.from={domain}"


def notice(number, firm, domain, *, link=None, dmarc="pass", text=None, **headers):
    chance = random.Random(number)
    subject, words = (
        part.format(firm=firm, n=chance.randrange(10**5, 10**6))
        for part in (chance.choice(_TEXTS) if text is None else _TEXTS[text])
    )
    page = f'<h1>{firm}</h1><p>{words}</p><a href="https://{link or domain}/go">Continue</a>'
    fields = {
        "From": f'"{firm}" <no-reply@{domain}>',
        "Subject": subject,
        "Received": f"from out.{domain} ([203.0.113.{number % 250}]) by {SERVER} id n{number}",
        "Message_ID": f"<notice.{number}@{domain}>",
        "X_Mailer": None,
        "Content_Type": "text/html; charset=utf-8",
        "Authentication_Results": dmarc and results(domain, dmarc),
    }
    return make("receipt", number, body=page, **fields | headers)


def phish(number):
    """Most of it passes DMARC, for a domain of its own."""
    chance = random.Random(-number)
    firm = chance.choice(_IMPERSONATED)
    word = firm.split()[0].lower()
    domain = chance.choice([f"{word}-secure{number}", f"notice{number}", f"verify-{word}{number}"])
    link = chance.choice([None, f"login{number}.example"])
    return notice(
        number, firm, f"{domain}.example", link=link, dmarc=chance.choice(["pass"] * 3 + ["none"])
    )


def letter(number, **headers):
    """Personal mail that passes the server's check."""
    domain = make("ham", number).partition(b"From: ")[2].partition(b"@")[2].split()[0].decode()
    fields = {
        "Received": f"from {domain} ([203.0.113.9]) by {SERVER} id h{number}",
        "Authentication_Results": results(domain),
    }
    return make("ham", number, **fields | headers)
