"""Prepare a request as far as is possible without its seed, or explain why it cannot be met."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tallygram.backoff.model import LanguageModel, StorageModel
from tallygram.runtime.errors import OPTION, DataError, LimitError, TallygramError, mentions
from tallygram.runtime.limits import shown
from tallygram.sampling.automata import MAX_STATES
from tallygram.sampling.collection import dead_end, seen_by
from tallygram.sampling.guided.lookahead import Lookahead, Planner
from tallygram.sampling.request import Request
from tallygram.sampling.rules import Rules
from tallygram.sampling.samples import NotEnoughSamplesError, Samples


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


def at_fault(
    model: LanguageModel, request: Request, rules: Rules, is_possible: Callable[[Rules], bool]
) -> tuple[Request, Rules]:
    """Narrow impossible rules down, and drop the prefix if the same rules fail without it."""
    rules = rules.at_fault(is_possible)
    if not request.prefix or not rules.named or "prefix" in rules.named:
        return request, rules
    bare_request = replace(request, prefix="")
    try:
        bare = Rules.of(model, bare_request)
    except LimitError:
        return request, rules
    bare = replace(bare, named={name: bare.named[name] for name in rules.named})
    if is_possible(bare) or len(bare.at_fault(is_possible).named) < len(bare.named):
        return request, rules
    return bare_request, bare


def impossible(request: Request, rules: Rules, found: Samples, *, by_model: bool) -> TallygramError:
    """Explain that no text obeys `rules` or, if `by_model`, none that the model can draw."""
    fields = _fields(request, rules, found)
    ample = len(rules.history) + rules.shortest + MAX_STATES  # This limit is never in the way.
    if not by_model and replace(rules, truncate_at=ample).can_be_met():
        fields["rules"]["truncate_at"] = request.truncate_at
    names, cuts = _names(fields["rules"], rules), mentions(fields["cuts"])
    unknown = [token for rule in rules.named.values() for token in rule.unknown]
    pattern = rules.named["pattern"].automaton if "pattern" in rules.named else None
    reason, cause = "conflict", ""
    if unknown:
        reason, cause = "unknown_tokens", f": the model does not know {shown(unknown[0])}"
        cause += (f", and only {OPTION.pattern} takes alternatives") * ("|" in unknown)
    elif pattern is not None and not len(pattern.accepts):
        reason, cause = "pattern_cannot_match", ": the model's characters cannot complete a match"
    elif "max_chars" in rules.named and len(request.prefix) > (request.max_chars or 0):
        reason = "prefix_too_long"
        cause = f": the prefix alone has {len(request.prefix):,} characters"
    elif rules.longest < 0:
        reason = "prefix_too_long"
        cause = f": the prefix alone has {len(rules.history) - 1:,} tokens"
    elif by_model:
        reason, cause = "no_probability", ": the model gives that no probability"
        cause += cuts and f" under {cuts}"
    remedy = "loosen one of them" if len(names) > 1 else "loosen it"
    if by_model:
        remedy += f", or {'relax ' + cuts if cuts else 'train with smoothing'}"
    message = f"no sample can obey {_listed(names)}{cause}; {remedy}"
    fields |= {"reason": reason, "unknown": unknown}
    return NotEnoughSamplesError(message, code="impossible_rules", **fields)


def too_few(request: Request, rules: Rules, found: Samples) -> TallygramError:
    """Explain that the samples `found` are all the unique or novel ones that exist."""
    fields = _fields(request, rules, found)
    fields.update(unique=request.unique, novel=request.novel)
    kind = " ".join(word for word in ("unique", "novel") if fields[word])
    names = [*_names(fields["rules"], rules), *filter(None, [mentions(fields["cuts"])])]
    under = f" under {_listed(names)}" if names else ""
    exist = "sample exists" if len(found) == 1 else "samples exist"
    problem = (
        f"only {len(found):,} {kind} {exist}{under}, and no more, but {request.n:,} were asked for"
        if found
        else f"no novel sample exists{under}: all are training sequences"
    )
    remedy = "loosen the request, or train with smoothing, a lower order or more text"
    return NotEnoughSamplesError(f"{problem}; {remedy}", code="too_few_samples", **fields)


def _fields(request: Request, rules: Rules, found: Samples) -> dict[str, Any]:
    """Return what both errors carry. `cuts` are the options that leave unlikely tokens out."""
    keywords = ["prefix"] * bool(request.prefix) + list(rules.named)
    cold = request.temperature if request.temperature < 0.05 else None  # It cuts by underflow.
    cuts = {"top_k": request.top_k, "top_p": request.top_p, "temperature": cold}
    return {
        "rules": {keyword: getattr(request, keyword) for keyword in keywords},
        "cuts": {keyword: value for keyword, value in cuts.items() if value is not None},
        "samples": found,
        "found": len(found),
        "wanted": request.n,
    }


def _names(values: dict[str, Any], rules: Rules) -> list[str]:
    """Write each rule as it is typed, such as --suffix 'q'."""
    names = []
    for keyword, value in values.items():
        text = shown(value) if isinstance(value, str) else value
        if keyword == "pattern":  # `shown` would double its backslashes.
            text = f"'{value[:80]}{'...' * (len(value) > 80)}'"
        if keyword == "exclude":
            text = ", ".join(map(shown, value[:3])) + ", ..." * (len(value) > 3)
        name = f"{OPTION[keyword]} {text}" if isinstance(text, str) else OPTION[keyword](text)
        names.append("the metre of the verse" if keyword == "metre" else name)
    return [names[0], "the space that ends it", *names[1:]] if "prefix" in rules.named else names


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
