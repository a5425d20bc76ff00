"""When other users' models may call a message spam. Pure; docs/sharing.md gives the reasons."""

import math
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel, Floats
from mailfilter.config.settings import DEFAULT_USER, Settings
from mailfilter.filter.scale import CAUTION, lacking

# From this many spam lessons on, a user's own model judges alone.
SPAM_TO_STAND_ALONE: Final = 100
MOST_ADVISERS: Final = 10
QUORUM: Final = 2
# The strength that an adviser's opinion needs, with none of the user's ham to try it on and with
# plenty. With this many ham lessons it is halfway.
UNTRIED_BAR: Final = 0.5
LOWEST_BAR: Final = 0.15
HALF_TRIED: Final = 10
# And it needs this much more than the adviser gives to any of the user's newest ham.
ABOVE_OWN_HAM: Final = 0.15
TRIED_HAM: Final = 200
# An adviser who would junk more of that ham does not know the user's mail, and counts as untried.
MOST_HAM_JUNKED: Final = 0.1
# What misleads an adviser is having no newsletters or receipts of their own. Those with this many
# ham lessons from firms need only this share of the bar and the margin, provided that
# this share of them agree.
FIRMS_MAIL: Final = 20
SHARE_WITH_FIRMS_MAIL: Final = 0.3
NEARLY_ALL: Final = 0.75


class Vote(NamedTuple):
    """An opinion that counts."""

    is_trusted: bool
    has_junked_sender: bool = False
    is_strong: bool = True
    """If not, it has only the strength that an adviser with firms' mail needs."""
    knows_firms: bool = False


class Trial(NamedTuple):
    """What an adviser makes of the user's own newest ham."""

    top_strength: float = -math.inf
    share_junked: float = 0


class Opinion(NamedTuple):
    """Of an adviser whose model calls a message spam, before it is known whether that counts."""

    strength: float
    is_trusted: bool
    knows_firms: bool


def is_shared(settings: Settings) -> bool:
    """Whether the users are those of one mail server. Watched accounts may be at any providers."""
    return bool(
        settings.server
        or settings.proxy
        or settings.milter
        or (settings.spamd and settings.account)
    )


def advisers_among(held: Mapping[str, Mapping[str, int]], settings: Settings) -> dict[str, bool]:
    """From the other users' lessons by label: those to ask, and whether each is trusted alone."""
    ready = [user for user, lessons in held.items() if not lacking(lessons)]
    ready.sort(key=lambda user: (user != DEFAULT_USER, -min(held[user].values()), user))
    if settings.model.kind != "adaptive":
        # A textbook model is sure of everything, so its scores have no strength to compare.
        ready = [user for user in ready if user == DEFAULT_USER]
    # `default` judged the user's mail until they had a name. With an account it is a person's, and
    # is trusted only for want of a second opinion.
    is_trusted = ready == [DEFAULT_USER] or not settings.accounts_of(DEFAULT_USER)
    advisers = {user: user == DEFAULT_USER and is_trusted for user in ready[:MOST_ADVISERS]}
    return advisers if len(advisers) >= QUORUM or any(advisers.values()) else {}


def strengths(model: CountModel, features: Features, scores: Floats) -> Floats:
    """Each score, times the share of the message that the model has seen before.

    Mail of a kind that no lesson has shown leans to spam, and says nothing.
    """
    is_known = model.counts(features.slots).any(axis=1)
    known = np.diff(np.concatenate(([0], is_known.cumsum()))[features.bounds])
    shares = known / np.maximum(np.diff(features.bounds), 1)
    return np.asarray(scores * shares.reshape(-1, features.segments).mean(axis=1))


def vote(opinion: Opinion, trial: Trial, own_ham: int, settings: Settings) -> Vote | None:
    """None if the opinion is too weak to count."""
    strength, is_trusted, knows_firms = opinion
    if trial.share_junked > MOST_HAM_JUNKED and strength < UNTRIED_BAR and not is_trusted:
        return None
    bar = LOWEST_BAR + (UNTRIED_BAR - LOWEST_BAR) * (HALF_TRIED / (HALF_TRIED + own_ham))
    # A strength is about half of its score.
    caution = CAUTION[settings.model.caution] / 2

    def clears(share: float) -> bool:
        is_above_ham = strength >= trial.top_strength + share * ABOVE_OWN_HAM
        return is_above_ham and (is_trusted or strength >= share * bar + caution)

    if not clears(SHARE_WITH_FIRMS_MAIL if knows_firms else 1):
        return None
    return Vote(is_trusted, is_strong=clears(1), knows_firms=knows_firms)


def counted(votes: Sequence[Vote], knowing_firms: int) -> Sequence[Vote]:
    """Weak votes count only if nearly all the advisers who know firms' mail have voted."""
    agree = sum(vote.knows_firms for vote in votes) >= NEARLY_ALL * knowing_firms
    return [vote for vote in votes if vote.is_strong or agree]


def is_carried(votes: Sequence[Vote], keepers: int = 0) -> bool:
    """`keepers` is how many advisers keep mail from the sender, which may be a matter of taste."""
    if any(vote.is_trusted for vote in votes):
        return True
    junkers = sum(vote.has_junked_sender for vote in votes)
    # One who alone has junked the sender may just be tired of a newsletter.
    return keepers < max(junkers, 1) and len(votes) - (junkers == 1) >= QUORUM
