"""What a mail folder is for, as far as its name tells."""

import os
import re
import unicodedata
from enum import StrEnum
from typing import Final
from urllib.parse import unquote

from mailfilter.message.charsets import unencoded_text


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
    UNSURE = "unsure"
    ORDINARY = "ordinary"


def plain_name(name: str) -> str:
    """The same for all spellings of a name: macOS decomposes accents, and Turkish dots its I."""
    return unicodedata.normalize("NFKC", name).casefold().replace("i\u0307", "i").strip()


# Most likely first.
KNOWN_NAMES: Final = {
    role: plain_name(names).split("|")
    for role, names in {
        Role.JUNK: "junk|spam|junk email|junk e-mail|junk-e-mail|junk mail|junkmail|junk-mail"
        "|junk_mail|junk_email|spamverdacht|courrier indésirable|courriers indésirables"
        "|indésirables|indésirable|pourriel|pourriels|correo no deseado|no deseado|no deseados"
        "|correo basura|posta indesiderata|indesiderata|ongewenste e-mail|ongewenste mail"
        "|ongewenst|ongewenste reclame|lixo eletrônico|lixo eletrónico|lixo electrónico"
        "|e-mail de lixo|correio publicitário não solicitado|skräppost|skräp|søppelpost"
        "|useriøs e-post|uønsket e-post|uønsket mail|uønsket post|uønsket|roskaposti|roskapostit"
        "|ruslpóstur|wiadomości-śmieci|niechciane|niechciana poczta|nevyžádaná pošta|nevyžádaná"
        "|nevyžiadaná pošta|levélszemét|kéretlen|e-mail nedorit|mesaje nedorite|nesolicitate"
        "|neželjena pošta|neželena pošta|neželena e-pošta|bezvrijedna e-pošta|vsiljena pošta"
        "|rämpspost|rämps|mēstules|nevēlamais e-pasts|šlamštas|brukalas|correu brossa"
        "|correu no desitjat|correo lixo|zabor-posta|gereksiz e-posta|gereksiz|istenmeyen"
        "|istenmeyen e-posta|önemsiz e-posta|önemsiz|ανεπιθύμητα|ανεπιθύμητη αλληλογραφία|спам"
        "|нежелательная почта|нежелательные|небажана пошта|нежелана поща|нежељена пошта|непожељне"
        "|דואר זבל|ספאם|البريد غير الهام|البريد العشوائي|الرسائل غير المرغوب فيها|غير مرغوب فيه"
        "|هرزنامه|اسپام|स्पैम|जंक ईमेल|স্প্যাম|ஸ்பேம்|สแปม|จดหมายขยะ|อีเมลขยะ|thư rác"
        "|email sampah|e-mel remeh|垃圾邮件|垃圾郵件|垃圾箱|垃圾信件|迷惑メール"
        "|迷惑メールフォルダ|スパム|스팸|스팸함|스팸메일함|스팸편지함|정크|정크 메일|spambox"
        "|spams|bulk mail|bulk",
        Role.TRASH: "trash|deleted items|deleted messages|deleted|bin|rubbish|rubbish bin"
        "|recycle bin|wastebasket|papierkorb|gelöscht|gelöschte elemente|gelöschte objekte"
        "|gelöschte nachrichten|corbeille|éléments supprimés|messages supprimés|papelera"
        "|elementos eliminados|eliminados|cestino|posta eliminata|elementi eliminati|prullenbak"
        "|prullenmand|verwijderde items|lixeira|lixo|reciclagem|caixote do lixo|itens excluídos"
        "|itens eliminados|papperskorg|papperskorgen|borttaget|borttagna objekt|papirkurv"
        "|papirkurven|slettet post|slettede elementer|roskakori|poistetut|rusl|ruslafata|kosz"
        "|elementy usunięte|koš|odstraněná pošta|kôš|odstránené položky|kuka|lomtár|törölt elemek"
        "|coș de gunoi|coş de gunoi|elemente șterse|smeće|otpad|izbrisane stavke|smeti|smetnjak"
        "|izbrisano|prügikast|kustutatud|miskaste|atkritne|izdzēstie vienumi|šiukšliadėžė"
        "|šiukšlinė|paperera|elements suprimits|papeleira|zakarrontzia|çöp|çöp kutusu"
        "|silinmiş öğeler|κάδος|κάδος απορριμμάτων|απορρίμματα|διαγραμμένα|корзина|удаленные"
        "|удалённые|кошик|видалені|кошче|изтрити|отпад|смеће|אשפה|פריטים שנמחקו|المهملات"
        "|سلة المهملات|سلة المحذوفات|العناصر المحذوفة|سطل زباله|حذف‌شده‌ها|ट्रैश|ট্র্যাশ|ถังขยะ"
        "|รายการที่ถูกลบ|thùng rác|sampah|tong sampah|item terhapus|已删除|已删除邮件|废纸篓"
        "|回收站|垃圾桶|已刪除郵件|刪除的郵件|ゴミ箱|ごみ箱|削除済みアイテム|削除済み|휴지통"
        "|지운 편지함",
        Role.SENT: "sent|sent items|sent messages|sent mail|gesendet|gesendete elemente"
        "|gesendete objekte|envoyés|éléments envoyés|messages envoyés|enviados|elementos enviados"
        "|itens enviados|posta inviata|inviati|inviata|verzonden|verzonden items|skickat|sendt"
        "|sendt post|sendte elementer|lähetetyt|wysłane|elementy wysłane|odeslané|odeslaná pošta"
        "|elküldött elemek|elküldött|trimise|gönderilmiş öğeler|gönderilenler|απεσταλμένα"
        "|отправленные|надіслані|изпратени|נשלח|פריטים שנשלחו|البريد المرسل|العناصر المرسلة"
        "|ส่งแล้ว|đã gửi|terkirim|已发送|已发送邮件|寄件備份|送信済み|送信済みアイテム"
        "|送信済みメール|送信済みトレイ|보낸편지함|보낸 편지함",
        Role.DRAFTS: "drafts|draft|entwürfe|brouillons|borradores|bozze|concepten|rascunhos"
        "|utkast|kladder|luonnokset|wersje robocze|kopie robocze|koncepty|piszkozatok|ciorne"
        "|taslaklar|πρόχειρα|черновики|чернетки|чернови|טיוטות|المسودات|thư nháp|草稿箱|草稿"
        "|下書き|임시보관함|임시 보관함|outbox|templates|notes",
        Role.ARCHIVE: "archive|archives|archiv|archivo|archivio|archief|arquivo|архив|归档",
    }.items()
}
# Exchange lists these among the mail folders, and fills them with stubs and its own logs.
_NOT_MAIL: Final = frozenset(
    plain_name(
        "calendar|contacts|suggested contacts|tasks|sync issues|kalender|kontakte|aufgaben"
        "|synchronisierungsprobleme|calendrier|tâches|problèmes de synchronisation|calendario"
        "|contactos|tareas|problemas de sincronización|contatti|attività"
        "|problemi di sincronizzazione|contactpersonen|taken|synchronisatieproblemen|calendário"
        "|contatos|tarefas|problemas de sincronização|календарь|контакты|задачи"
        "|ошибки синхронизации|日历|联系人|任务|同步问题|予定表|連絡先|タスク|同期の問題"
    ).split("|")
)
_BY_NAME: Final = dict.fromkeys(_NOT_MAIL, Role.DRAFTS) | {
    name: role for role, names in KNOWN_NAMES.items() for name in names
}
_MODIFIED_UTF_7: Final = re.compile(r"&([A-Za-z0-9+,]*)-")

NOT_WANTED_MAIL: Final = frozenset({Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS})


def role_by_name(name: str) -> Role | None:
    """`name` is one level of a folder's path."""
    return _BY_NAME.get(plain_name(name))


def is_not_mail(name: str) -> bool:
    """Such a folder has the role of Drafts: it is left alone."""
    return plain_name(name) in _NOT_MAIL


def name_on_disk(file_name: str) -> str:
    """Servers store a folder under its IMAP name (RFC 3501, 5.1.3), and some programs escape it."""
    name = unquote(unencoded_text(os.fsencode(file_name).decode("latin-1")))
    return _MODIFIED_UTF_7.sub(_from_modified_utf_7, name)


def _from_modified_utf_7(run: re.Match[str]) -> str:
    return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace") if run[1] else "&"
