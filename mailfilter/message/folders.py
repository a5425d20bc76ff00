"""What a mail folder is for, as far as its name tells."""

from enum import StrEnum
from typing import Final


class Role(StrEnum):
    INBOX = "inbox"
    JUNK = "junk"
    TRASH = "trash"
    SENT = "sent"
    DRAFTS = "drafts"
    ARCHIVE = "archive"
    ALL = "all"
    """Gmail's All Mail."""
    SORTED = "sorted"
    ORDINARY = "ordinary"


# Most likely first.
KNOWN_NAMES: Final = {
    role: names.split("|")
    for role, names in {
        Role.JUNK: "junk|spam|junk email|junk e-mail|junk-e-mail|junk mail"
        "|spamverdacht|courrier indésirable|indésirables|pourriel|correo no deseado"
        "|posta indesiderata|ongewenste e-mail|lixo eletrônico|skräppost|спам|垃圾邮件"
        "|垃圾郵件|迷惑メール|bulk mail|bulk",
        Role.TRASH: "trash|deleted items|deleted messages|deleted|bin|papierkorb|gelöscht"
        "|gelöschte elemente|gelöschte objekte|corbeille|éléments supprimés|papelera"
        "|elementos eliminados|cestino|prullenbak|lixeira|kosz|корзина|已删除|已删除邮件|ゴミ箱",
        Role.SENT: "sent|sent items|sent messages|sent mail|gesendet|gesendete elemente"
        "|gesendete objekte|envoyés|éléments envoyés|messages envoyés|enviados"
        "|elementos enviados|posta inviata|verzonden|отправленные|已发送|已发送邮件|送信済み",
        Role.DRAFTS: "drafts|draft|entwürfe|brouillons|borradores|bozze|concepten|rascunhos"
        "|черновики|草稿箱|下書き|outbox|templates|notes",
        Role.ARCHIVE: "archive|archives|archiv|archivo|archivio|archief|arquivo|архив|归档",
    }.items()
}
_BY_NAME: Final = {name: role for role, names in KNOWN_NAMES.items() for name in names}

NOT_WANTED_MAIL: Final = frozenset({Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS})


def role_by_name(name: str) -> Role | None:
    """`name` is one level of a folder's path."""
    return _BY_NAME.get(name.lower())
