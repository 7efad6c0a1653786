// Typed text, each token coloured by its loss.

import { asker } from "./ask.js";
import { byId, chance, make, nats, styled } from "./dom.js";
import { onTyped, typed } from "./fields.js";
import { say } from "./words.js";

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
