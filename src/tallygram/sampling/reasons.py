"""Say why a request cannot be met."""

from tallygram.runtime.limits import shown
from tallygram.sampling.request import Request
from tallygram.sampling.rules.combined import Rules


def impossible(request: Request, rules: Rules, *, by_model: bool) -> str:
    """Explain that nothing obeys `rules`: nothing at all, or nothing that the model can draw."""
    names = _names(request, rules)
    prefix, limit = len(rules.history) - 1, request.truncate_at
    if not by_model and rules.unbounded().can_be_met():
        names.append(f"--truncate-at {limit}")
    causes = [rule.hint for rule in rules.named.values() if rule.hint]
    if rules.longest < 0:
        causes.append(f"the prefix alone has {prefix:,} tokens")
    remedy = "loosen one of them" if len(names) > 1 else "loosen it"
    if by_model:
        cuts = _cuts(request)
        causes.append(f"the model gives that no probability{cuts and ' under ' + cuts}")
        remedy += f", or {'relax ' + cuts if cuts else 'train with smoothing'}"
    because = f": {causes[0]}" if causes else ""
    return f"no sample can obey {_listed(names)}{because}; {remedy}"


def too_few(request: Request, rules: Rules, found: int) -> str:
    """Explain that `found` samples are all that exist."""
    kind = " ".join(word for word in ("unique", "novel") if getattr(request, word))
    names = [*_names(request, rules), *filter(None, [_cuts(request)])]
    under = f" under {_listed(names)}" if names else ""
    remedy = "loosen the request, or train with smoothing, a lower order or more text"
    if not found:
        return f"no novel sample exists{under}: all are training sequences; {remedy}"
    exist = "sample exists" if found == 1 else "samples exist"
    return (
        f"only {found:,} {kind} {exist}{under}, and no more, "
        f"but {request.n:,} were asked for; {remedy}"
    )


def _names(request: Request, rules: Rules) -> list[str]:
    return [*([f"--prefix {shown(request.prefix)}"] if request.prefix else []), *rules.named]


def _cuts(request: Request) -> str:
    """Name the options that leave tokens out. A low temperature does, by underflow."""
    cold = request.temperature if request.temperature < 0.05 else None
    options = {"--top-k": request.top_k, "--top-p": request.top_p, "--temperature": cold}
    return " ".join(f"{name} {value:g}" for name, value in options.items() if value is not None)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
