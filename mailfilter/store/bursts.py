"""Which messages the user moved into Junk together, and which of those have come back."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Final

from mailfilter.store.database import Database
from mailfilter.tracking import Burst

_COLUMNS: Final = ", ".join(f"bursts.{field}" for field in Burst._fields)


class BurstRecords:
    def __init__(self, db: Database, account: str) -> None:
        self._db, self._name = db, account

    def latest(self) -> Burst | None:
        query = f"SELECT {_COLUMNS} FROM bursts WHERE account = ? ORDER BY began DESC LIMIT 1"
        return next(map(Burst._make, self._db.run(query, self._name)), None)

    def holding(self, identities: Collection[str]) -> dict[Burst, list[str]]:
        """These messages by the burst that last took them into Junk, unless they have returned."""
        found = defaultdict(list)
        for identity, *burst in self._db.run(
            f"SELECT identity, {_COLUMNS} FROM json_each(?2)"
            " CROSS JOIN junkings CROSS JOIN bursts USING (account) WHERE account = ?1"
            " AND identity = value AND began = burst AND NOT junkings.returned",
            self._name,
            json.dumps(list(identities)),
        ):
            found[Burst(*burst)].append(identity)
        return found

    def save(
        self, burst: Burst, identities: Collection[str] = (), *, returned: bool = False
    ) -> None:
        query = f"INSERT OR REPLACE INTO bursts VALUES (?{', ?' * len(burst)})"
        self._db.run(query, self._name, *burst)
        self._db.run_many(
            "INSERT OR REPLACE INTO junkings VALUES (?, ?, ?, ?)",
            [(self._name, identity, burst.began, returned) for identity in identities],
        )

    def take(self, burst: Burst, *, returned: bool) -> list[str]:
        """Those of its messages that have come back, or those that have not. Each only once."""
        rows = self._db.run(
            "DELETE FROM junkings INDEXED BY junkings_by_burst"
            " WHERE account = ? AND burst = ? AND returned = ? RETURNING identity",
            self._name,
            burst.began,
            returned,
        )
        return [identity for (identity,) in rows]

    def expire(self, before: float) -> None:
        self._db.run("DELETE FROM bursts WHERE account = ? AND began < ?", self._name, before)
        self._db.run("DELETE FROM junkings WHERE account = ? AND burst < ?", self._name, before)
