"""Fair share: whose turn it is."""

import math
from collections import Counter
from collections.abc import Collection, Iterable

from controlplane.model.records import Usage


class Shares:
    def __init__(self, half_life: float, stored: Iterable[Usage]) -> None:
        self._half_life = half_life
        self._usage = {usage.user: usage for usage in stored}
        self.slots: Counter[str] = Counter()

    def usage(self, user: str, now: float) -> Usage:
        """Brought up to date, with the slots in use counted."""
        usage = self._usage.setdefault(user, Usage(user, 0.0, now))
        if now > usage.at:
            kept = 0.5 ** ((now - usage.at) / self._half_life)
            mean_life = self._half_life / math.log(2)
            usage.amount = usage.amount * kept + self.slots[user] * mean_life * (1 - kept)
        usage.at = now
        return usage

    def restore(self, user: str, slots: int) -> None:
        """These were in use when the usage was stored, and have been ever since."""
        self.slots[user] += slots

    def change(self, user: str, slots: int, now: float) -> Usage:
        usage = self.usage(user, now)
        self.slots[user] += slots
        return usage

    def weights(self, users: Collection[str], now: float) -> dict[str, float]:
        """1 for a newcomer, 2 for a user who has had the mean of these users' usage, and so on."""
        amounts = {user: self.usage(user, now).amount for user in users}
        total = sum(amounts.values()) or 1.0
        return {user: 1 + amount * len(users) / total for user, amount in amounts.items()}

    def rank(self, user: str, weight: float) -> tuple[float, float]:
        """The lowest goes next. Whatever their past, a user with nothing running beats one with some."""
        return self.slots[user] * weight, weight
