// The panels for typed text: what follows it, beside the counts, and each of its tokens coloured by its loss.

import { asker, unknownWarning } from "./ask.js";
import { byId, chance, make, nats, onTyped, styled, typed, whole } from "./dom.js";
import { quoted, say } from "./words.js";

const header = (scope, text) => Object.assign(make("th", "", make("bdi", "", text)), { scope });

export function contextPanel() {
  let settings = null;
  let found = null;
  const ask = asker("context", (answer) => ((found = answer), render()));
  const look = () => ask(settings && { ...settings, context: typed(byId("so-far")) });

  function render() {
    byId("context-warning").textContent = unknownWarning(found?.unknown);
    byId("context-note").textContent = "";
    byId("context-lesson").textContent = found && settings ? say(`shorter ${settings.smoothing}`) : "";
    byId("next").replaceChildren();
    if (!found) return;
    const { contexts, rows, others, totals, order } = found;
    const names = contexts.map((tokens) => quoted(tokens.join(" ")));
    const isDefined = totals[0] > 0;
    const line = (label, [p, ...counts], share = 0) => make(
      "tr", "", header("row", label),
      styled(make("td", "", isDefined ? chance(p) : "0/0"), "share", share),
      ...counts.map((count) => make("td", count ? "" : "quiet", whole(count))),
    );
    const counted = order === 1 ? [say("counts")] : names.map((name) => say("countAfter", name));
    const titles = [say("nextToken"), say("probabilities"), ...counted];
    byId("next").append(
      make("thead", "", make("tr", "", ...titles.map((title) => header("col", title)))),
      make("tbody", "", ...rows.map(([token, figures]) => line(token, figures, figures[0] / rows[0][1][0] || 0))),
      make("tfoot", "", ...(others.some(Boolean) ? [line(say("others"), others)] : []), line(say("total"), totals)),
    );
    byId("context-note").textContent = [
      order === 1 ? say("seesNothing") : say("sees", order, names[0]),
      contexts.length > 1 ? say("shorterContexts") : "",
      isDefined ? "" : say("error no_distribution"),
    ].join(say("space"));
  }

  onTyped(byId("so-far"), look);
  return { render, update: (latest) => ((settings = latest), look()) };
}

export function surprisePanel(corpus) {
  let settings = null;
  let scored = null;
  const ask = asker("score", (answer) => ((scored = answer), render()));
  const score = () => ask(settings && { ...settings, text: typed(byId("text")) });

  function chip({ token, kind, probability, loss, shade }) {
    const element = make("span", `token ${kind}`, make("bdi", "", token), make("small", "", nats(loss, 1)));
    element.title = say("probability", chance(probability));
    return styled(element, "shade", shade);
  }

  function render() {
    const tokens = scored?.tokens ?? [];
    const unknown = tokens.some((token) => token.kind === "unknown") ? say("unknownHint") : "";
    byId("coloured").replaceChildren(...tokens.map(chip));
    byId("score-note").replaceChildren();
    if (!tokens.length) return;
    byId("score-note").append(
      say("meanLoss"), " ", make("strong", "", nats(scored.loss)), " ",
      make("span", "quiet", say("besideUniform", nats(scored.uniform)), say("space"), unknown),
    );
  }

  byId("text").value = corpus.example;
  onTyped(byId("text"), score);
  return { render, update: (latest) => ((settings = latest), score()) };
}
