"""Score messages, gather the facts about them, and hand both to the rules."""

from collections.abc import Iterable, Sequence
from functools import partial

from mailfilter.config.settings import Settings
from mailfilter.filter import readings, rules
from mailfilter.filter.acquaintance import believed_servers, known_senders
from mailfilter.filter.batch import Batch
from mailfilter.filter.categories import Choice, choose
from mailfilter.filter.judgement import Judgement
from mailfilter.filter.learner import Learner
from mailfilter.filter.lists import with_stored
from mailfilter.filter.models import Models
from mailfilter.filter.near_copies import Examples
from mailfilter.filter.rules import Facts, SenderLists
from mailfilter.filter.scale import Scale
from mailfilter.message.authentication import authenticate
from mailfilter.message.digest import Digest
from mailfilter.store import ledger, messages, senders
from mailfilter.store.database import Database
from mailfilter.store.ledger import Task
from mailfilter.store.senders import Standing


def judge(models: Models, batch: Batch, user: str, *, hurried: bool = False) -> list[Judgement]:
    learner = models.of(user, hurried=hurried)
    scale, examples = readings.scale(learner), readings.examples(learner)
    with learner.model() as model:
        scores = [spam - ham for ham, spam in model.scores(batch.features).tolist()]
    judgements, gathered = [], []
    for score, facts in zip(scores, _facts_of(models, batch.digests, learner), strict=True):
        if copied := _copied_label(models.db, examples, facts, score, scale):
            facts = facts._replace(copied_label=copied)
        gathered.append(facts)
        judgements.append(rules.decide(score, scale, facts))
    if any(one.verdict != "spam" for one in judgements) and models.shared.may_advise(learner):
        for index in models.shared.spam_among(batch, learner, partial(models.of, hurried=hurried)):
            gathered[index] = gathered[index]._replace(is_spam_to_others=True)
            judgements[index] = rules.decide(scores[index], scale, gathered[index])
    for index, standing in _with_own_labels(models.db, user, batch, judgements, gathered):
        facts = gathered[index]._replace(standing=standing)
        judgements[index] = rules.decide(scores[index], scale, facts)
    if any(one.verdict == "ham" for one in judgements):
        for index, choice in enumerate(choose_categories(models, batch, user, hurried=hurried)):
            if choice.confident and judgements[index].verdict == "ham":
                judgements[index] = judgements[index]._replace(category=choice.category)
    return judgements


def is_at_hand(models: Models, user: str) -> bool:
    spam, categories = (models.unloaded(user, task) for task in Task)
    return spam.is_at_hand() and categories.is_at_hand() and not models.shared.may_advise(spam)


def choose_categories(
    models: Models, batch: Batch, user: str, *, hurried: bool = False
) -> list[Choice]:
    """Empty for a user who has taught no category."""
    learner = models.of(user, Task.CATEGORY, hurried=hurried)
    if not (learner.head and any((held := learner.held()).values())):
        return []
    with learner.model() as model:
        scores = model.scores(batch.features)[:, : len(held)]
    identities = [digest.identity for digest in batch.identified().digests]
    said = ledger.users_categories(models.db, user, identities)
    return [
        Choice(said[identity], 1, confident=True)
        if identity in said
        else choose(models.settings.model.kind, list(held), list(held.values()), by_label)
        for identity, by_label in zip(identities, scores, strict=True)
    ]


def facts_of(models: Models, digests: Sequence[Digest], user: str) -> list[Facts]:
    return _facts_of(models, digests, models.of(user, hurried=True))


def _facts_of(models: Models, digests: Sequence[Digest], learner: Learner) -> list[Facts]:
    user = learner.user
    lists = with_stored(models.db, user, sender_lists(models.settings, user), digests)
    standings = senders.standings(models.db, user, digests)
    servers, known = believed_servers(models.settings, learner), known_senders(learner)
    return [
        Facts(
            digest,
            standing,
            lists,
            authenticate(digest, servers),
            known.impersonated_by(digest),
            known.vouches_for(digest.sender_domain),
        )
        for digest, standing in zip(digests, standings, strict=True)
    ]


def sender_lists(settings: Settings, user: str) -> SenderLists:
    accounts, shared = settings.accounts_of(user), settings.senders
    return SenderLists(
        frozenset().union(*(account.addresses for account in accounts)),
        frozenset(shared.allow).union(*(account.allow for account in accounts)),
        frozenset(shared.block).union(*(account.block for account in accounts)),
        settings.delimiters,
    )


def _with_own_labels(
    db: Database, user: str, batch: Batch, judgements: Sequence[Judgement], facts: Sequence[Facts]
) -> Iterable[tuple[int, Standing]]:
    """Identify the messages that the user may have given another label, and look that up."""
    digests = {
        index: batch.digests[index]._replace(identity=identify())
        for index, identify in enumerate(batch.identifiers)
        if rules.may_yield_to_own_label(judgements[index], facts[index])
    }
    standings = senders.standings(db, user, list(digests.values())) if digests else []
    return zip(digests, standings, strict=True)


def _copied_label(
    db: Database, examples: Examples, facts: Facts, score: float, scale: Scale
) -> str:
    for one in examples.worth_comparing(facts, score, scale):
        if (other := messages.digest_of(db, one.message)) and examples.is_copy(facts, other):
            return one.label
    return ""
