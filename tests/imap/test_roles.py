from mailfilter.config.settings import Account
from mailfilter.imap.plan.roles import Listed, lay_out


def layout(*folders, **settings):
    listing = [
        Listed(name, frozenset(flags), "/")
        for name, *flags in (folder.split("|") for folder in folders)
    ]
    return lay_out(listing, Account("host", "user", **settings))


def test_a_flag_outranks_a_name_and_a_second_junk_is_watched_too():
    found = layout(
        "INBOX",
        "Junk",
        "[Gmail]/Correo|\\junk",
        "Bulk",
        "[Gmail]|\\noselect",
        "[Gmail]/Starred|\\flagged",
    )
    assert found.junk == "[Gmail]/Correo"
    assert found.roles == {"INBOX": "inbox", "Junk": "junk", "[Gmail]/Correo": "junk"}


def test_names_in_other_languages_and_subfolders():
    found = layout(
        "Bulk",
        "Spamverdacht",
        "Papierkorb",
        "Papierkorb/Alt",
        "Gesendet",
        "Entwürfe",
        "Archiv",
        "Archiv/2026",
        "Work",
        "Work/Spam",
    )
    assert found.junk == "Spamverdacht"
    assert [
        found.roles.get(name) for name in ("Papierkorb/Alt", "Gesendet", "Archiv/2026", "Work")
    ] == ["trash", "sent", "archive", "ordinary"]
    assert not {"Entwürfe", "Work/Spam"} & found.roles.keys()


def test_settings_name_folders_with_or_without_their_prefix():
    found = layout(
        "INBOX/Old",
        "INBOX/Bills",
        "Trash|\\trash",
        trash_folder="old",
        sort_folders=("Bills", "News"),
    )
    assert (found.roles["INBOX/Old"], found.roles["Trash"]) == ("trash", "trash")
    assert (found.categories, found.missing) == (
        {"INBOX": "inbox", "INBOX/Bills": "Bills"},
        ["News"],
    )


def test_folders_that_hold_no_mail_are_left_out_but_not_their_namesakes():
    exchange = ("Calendar", "Calendar/Birthdays", "Kontakte", "Tasks", "Sync Issues/Conflicts")
    found = layout("INBOX", "Sync Issues", *exchange, "Work/Tasks", "INBOX/Contacts")
    assert set(found.roles) == {"INBOX", "Work/Tasks", "INBOX/Contacts"}
    assert set(layout("INBOX", "INBOX/Contacts").roles) == {"INBOX"}
    assert layout("Tasks", sort_folders=("Tasks",)).roles["Tasks"] == "sorted"
