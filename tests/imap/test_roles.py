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
