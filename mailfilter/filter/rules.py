"""From a score and facts to a verdict. Pure; docs/accuracy.md lists the rules in their order."""

from collections.abc import Collection
from typing import Final, NamedTuple

from mailfilter.config.settings import USUAL_DELIMITER, without_tag
from mailfilter.filter.impersonation import Impersonation
from mailfilter.filter.judgement import Judgement, Verdict
from mailfilter.filter.scale import Scale
from mailfilter.message.authentication import Authentication, Findings
from mailfilter.message.digest import Digest
from mailfilter.message.traits import traits_of
from mailfilter.store.senders import SEVERAL_HAM_LESSONS, Standing

# Twice could still be two slips.
TIMES_TO_GIVE_UP_ON_A_SENDER: Final = 3
BY_OTHERS: Final = "others on this server junk mail like it"


class SenderLists(NamedTuple):
    own: Collection[str] = ()
    """The user's own addresses."""
    allow: Collection[str] = ()
    block: Collection[str] = ()
    delimiters: str = USUAL_DELIMITER

    def is_own(self, address: str) -> bool:
        return address in self.own or without_tag(address, self.delimiters) in self.own


class Facts(NamedTuple):
    """All that bears on a verdict besides the score."""

    digest: Digest
    standing: Standing = Standing()
    lists: SenderLists = SenderLists()
    findings: Findings = Findings()
    """By the user's own server."""
    impersonation: Impersonation | None = None
    is_from_known_organisation: bool = False
    """One whose mail the user keeps, and where not just anyone can have an address."""
    copied_label: str = ""
    """The user's label for a message of which this is a near-copy."""
    is_spam_to_others: bool = False
    """By the model that the server's users share."""

    @property
    def authentication(self) -> Authentication:
        return self.findings.overall

    @property
    def may_be_forged(self) -> bool:
        return self.authentication == "fail" or self.lists.is_own(self.digest.sender)


def decide(score: float, scale: Scale, facts: Facts) -> Judgement:
    probability, margin = scale.probability(score), scale.margin(score)
    by_score: Verdict = "spam" if margin >= 0 else "unsure" if probability >= 0.5 else "ham"
    verdict, rule = _overruled(by_score, scale, facts)
    is_by_score = verdict == by_score and (scale.ready or verdict != "spam")
    rule = None if is_by_score else rule
    return Judgement(verdict, probability, score, scale.threshold, margin, scale.ready, rule)


def may_yield_to_own_label(judged: Judgement, facts: Facts) -> bool:
    """Whether the verdict could change if one of the sender's lessons is this very message."""
    standing = facts.standing
    if judged.rule or judged.verdict == "unsure":
        opposed = standing.ham + standing.spam
    else:
        opposed = standing.ham if judged.verdict == "spam" else standing.spam
    # Lessons without a sender are in no standing, so any of them could be this message.
    return bool(opposed) or not facts.digest.sender


def _overruled(verdict: Verdict, scale: Scale, facts: Facts) -> tuple[Verdict, str | None]:
    if label := facts.standing.own_label:
        return "spam" if label == "spam" else "ham", f"you said that this message is {label}"
    if entry := _listed(facts):
        return entry, f"the sender is on your {'allow' if entry == 'ham' else 'block'} list"
    suspicion = suspected_forgery(facts)
    if facts.copied_label == "ham" and not (suspicion or facts.may_be_forged):
        return "ham", "a near-copy of mail that you said is ham"

    rule = None
    if facts.copied_label == "spam":
        verdict, rule = "spam", "a near-copy of mail that you junked"
    elif _is_given_up_on(facts):
        verdict, rule = "spam", "you keep junking this sender's mail"
    elif (verdict != "spam" or not scale.ready) and _follows_others(facts):
        verdict, rule = "spam", BY_OTHERS
    elif verdict == "spam" and not scale.ready:
        return "unsure", "too few lessons to judge safely"
    if verdict == "spam" and (reason := protection(facts)):
        return "unsure", reason
    if verdict == "ham" and suspicion:
        return "unsure", suspicion
    return verdict, rule


def suspected_forgery(facts: Facts) -> str | None:
    """Why this message is at best unsure, if it is."""
    standing = facts.standing
    # Some senders' mail always fails, as on a mailing list that changes it.
    never_failed = standing.authenticated_ham or (standing.written_to and not standing.ham)
    if facts.authentication == "fail" and never_failed:
        return "it fails authentication, unlike the sender that you know"
    # Without DMARC, a forgery is merely unsigned.
    always_passed = standing.authenticated_ham == standing.ham >= SEVERAL_HAM_LESSONS
    if facts.authentication == "none" and facts.findings.is_checked and always_passed:
        return "it is not authenticated, unlike all earlier mail from this sender"
    return facts.impersonation.reason if facts.impersonation else None


def protection(facts: Facts) -> str | None:
    """Why this message is at worst unsure, if it is."""
    standing = facts.standing
    if _listed(facts) == "ham":
        return "the sender is on your allow list"
    if facts.may_be_forged or _junked_at(facts) > standing.rescued_at:
        return None
    came_by_list = bool(facts.digest.first_header("list-post"))
    if (standing.is_private_reply and not came_by_list) or (standing.is_reply and standing.ham):
        return "a reply to your own message"
    if standing.written_to:
        return "you have written to this sender"
    if standing.rescued_at:
        return "you rescued mail from this sender"
    if facts.authentication == "pass" and standing.authenticated_ham >= SEVERAL_HAM_LESSONS:
        return "an authenticated sender whose mail you keep"
    imitates = facts.impersonation and not facts.impersonation.is_namesake
    is_doubted = imitates or standing.organisation_junked
    if not is_doubted and traits_of(facts.digest, facts.findings).is_self_consistent:
        return "its name, signed domain and links agree"
    return None


def _junked_at(facts: Facts) -> float:
    # Where real mail from the address is authenticated, mail that is not is a forgery.
    standing = facts.standing
    signs = standing.authenticated_ham or facts.authentication == "pass"
    return standing.authenticated_junked_at if signs else standing.junked_at


def _is_given_up_on(facts: Facts) -> bool:
    """The model alone would take long to turn against a newsletter that the user used to keep."""
    standing = facts.standing
    return (
        standing.said == "spam"
        and standing.times_said >= TIMES_TO_GIVE_UP_ON_A_SENDER
        and _junked_at(facts) > standing.ham_at
        and not (standing.written_to or facts.lists.is_own(facts.digest.sender))
    )


def entries_covering(digest: Digest) -> tuple[str, ...]:
    """The most specific first: the address, then its domain, then each parent domain."""
    levels = digest.sender_domain.split(".")
    domains = (".".join(levels[start:]) for start in range(len(levels)))
    return (digest.sender, without_tag(digest.sender), *domains)


def _follows_others(facts: Facts) -> bool:
    is_kept = facts.standing.ham and not suspected_forgery(facts)
    return facts.is_spam_to_others and not (is_kept or protection(facts))


def _listed(facts: Facts) -> Verdict | None:
    allow, block = facts.lists.allow, facts.lists.block
    if not (allow or block):
        return None
    for name in entries_covering(facts.digest):
        if name in allow:
            return None if facts.may_be_forged else "ham"
        if name in block:
            return "spam"
    return None
