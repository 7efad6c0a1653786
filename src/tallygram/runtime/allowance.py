"""Put off building an index until there has been enough work to pay for it."""


class Allowance:
    """How many more lookups may be made the slow way, before an index is worth building."""

    def __init__(self, lookups: int) -> None:
        self._left = lookups

    def covers(self, lookups: int) -> bool:
        """Spend some, and tell whether there was enough. Once there is not, there never is."""
        self._left -= lookups
        return self._left >= 0
