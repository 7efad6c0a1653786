"""What can be worked out for a request before its seed is known. It serves any number of draws."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from tallygram.backoff.protocol import LanguageModel
from tallygram.backoff.rule import StorageModel
from tallygram.runtime.errors import OPTION, DataError
from tallygram.sampling.collection import dead_end, seen_by
from tallygram.sampling.guided.lookahead import Lookahead
from tallygram.sampling.guided.planner import Planner
from tallygram.sampling.reasons import at_fault, impossible
from tallygram.sampling.request import Request
from tallygram.sampling.rules.combined import Rules
from tallygram.sampling.samples import Samples


class Plan:
    """A request, its rules, and its look-aheads. Making one refuses rules that no text obeys."""

    def __init__(self, asked: LanguageModel, request: Request) -> None:
        model = asked.plain_tables("sampling") if isinstance(asked, StorageModel) else asked
        if request.novel and model.sequence_hashes is None:
            raise DataError(
                f"{OPTION.novel} needs the training sequences, and a model made from an ARPA file "
                f"or from bare counts cannot know them; drop {OPTION.novel}, or train from the "
                "text",
                code="novel_unknown",
            )
        rules, self.seen = Rules.of(model, request), seen_by(model)
        if not rules.can_be_met():
            blamed = at_fault(model, request, rules, Rules.can_be_met)
            raise impossible(*blamed, Samples([], np.empty(0, np.bool_), self.seen), by_model=False)
        if rules.can_reject and not model.next_probs(rules.history).any():
            raise dead_end(model, rules.history)
        self.model, self.request, self.rules = model, request, rules
        self.keeps_all = not (rules.can_reject or request.unique or request.novel)
        """Whether every free sample is kept, so that guided sampling is never needed."""
        self.lookaheads: tuple[Lookahead, ...] = ()
        """Those that draws have needed so far, in the planner's order."""
        automata = (rule.automaton or () for rule in rules.named.values())
        self.new_bytes = sum(map(_bytes_in, [rules.automaton, *automata]))
        """The memory that it has taken since whoever keeps it last set this to zero."""

    def each_lookahead(self, planner: Planner) -> Iterator[Lookahead]:
        """Yield the planner's look-aheads, of which only those that are new have to be made."""
        made = self.lookaheads
        yield from made
        for lookahead in islice(planner.lookaheads(self.rules), len(made), None):
            made = self.lookaheads = (*made, lookahead)
            self.new_bytes += _bytes_in(lookahead)
            yield lookahead


def _bytes_in(parts: Iterable[object]) -> int:
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
