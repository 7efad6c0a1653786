// The training and validation losses; and the test loss, kept back until a choice is made.

import { asker } from "./ask.js";
import { bar, byId, make, nats, whole } from "./dom.js";
import { say } from "./words.js";

function notes(part) {
  return [
    part.impossible ? say("impossible", whole(part.impossible)) : "",
    part.unknown ? say("unknown", whole(part.unknown)) : "",
  ];
}

export function lossPanel(corpus) {
  let fit = null;

  function render() {
    byId("losses").replaceChildren();
    byId("loss-note").textContent = "";
    if (!fit) return;
    const rows = [
      ["train", fit.train.loss, ""],
      ...(fit.valid ? [["valid", fit.valid.loss, "selected"]] : []),
      ["uniform", fit.train.uniform, "aside"],
    ];
    const longest = Math.max(...rows.map(([, loss]) => loss));
    for (const [part, loss, style] of rows) {
      const row = bar(say(part), loss === null ? 1 : loss / longest, nats(loss), style);
      row.lastChild.id = `${part}-loss`;
      byId("losses").append(row);
    }
    const said = corpus.sizes.valid ? [say("lossHint"), ...notes(fit.valid)] : [say("noValid")];
    byId("loss-note").textContent = said.join(say("space"));
  }

  return { render, update: (answer) => ((fit = answer), render()) };
}

function describe({ order, smoothing, alpha }) {
  const name = document.querySelector(`option[value="${smoothing}"]`).textContent;
  return say("settings", name, order, smoothing === "additive" ? alpha : null);
}

export function testPanel(corpus) {
  let settings = null;
  let chosen = null;
  const results = new Map();
  const ask = asker("test", (answer, asked) => {
    if (answer) results.set(JSON.stringify(asked), answer.test);
    render();
  });

  function render() {
    byId("reveal").disabled = !chosen;
    byId("test-note").textContent = chosen ? say("chosen", describe(chosen)) : say("testHint");
    const lines = [...results].map(([asked, test]) => {
      const said = [describe(JSON.parse(asked)), ...notes(test)].filter(Boolean).join(" · ");
      return make("p", "", make("strong", "", nats(test.loss)), " ", make("span", "quiet", said));
    });
    if (results.size > 1) lines.push(make("p", "error", say("peeked")));
    byId("test-result").replaceChildren(...lines);
  }

  byId("test").hidden = !corpus.sizes.test;
  byId("choose").addEventListener("click", () => ((chosen = settings), render()));
  byId("reveal").addEventListener("click", () => ask(chosen));
  return { render, update: (latest) => ((settings = latest), (chosen = null), render()) };
}
