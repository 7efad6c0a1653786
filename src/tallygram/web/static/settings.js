// The side bar: the settings, their losses, and the test loss, which is kept back until a choice is made.

import { asker, whyNoModel } from "./ask.js";
import { bar, byId, make, nats, onTyped, values, whole } from "./dom.js";
import { say } from "./words.js";

// Put settings into words. One that is null is left out.
export function describe({ order, smoothing, alpha }) {
  return [
    document.querySelector(`option[value="${smoothing}"]`).textContent,
    order !== null && say("ofOrder", order),
    alpha !== null && smoothing === "additive" && say("withAlpha", alpha),
  ].filter(Boolean).join(say("comma"));
}

// Fill in the settings with which the corpus opens, and say what the chosen smoother does.
export function smootherPanel(corpus) {
  const { elements } = byId("settings");
  for (let n = 1; n <= corpus.most_order; n++) elements.order.add(new Option(n, n));
  for (const [name, value] of Object.entries(corpus.settings)) elements[name].value = value;
  const render = () => (byId("smoother").textContent = say(`about ${elements.smoothing.value}`));
  return { render, update: render };
}

// Call `changed` with the settings, now and whenever they change. Return a function that does so again.
export function watchSettings(corpus, changed) {
  const form = byId("settings");
  const slider = byId("slider");
  const { alpha, smoothing } = form.elements;
  slider.max = corpus.alphas.length - 1;

  function update(event) {
    if (event?.target === slider) alpha.value = corpus.alphas[slider.value];
    else slider.value = corpus.alphas.findLastIndex((stop) => stop <= alpha.value);
    slider.ariaValueText = alpha.value;
    slider.disabled = alpha.disabled = smoothing.value !== "additive";
    byId("no-alpha").hidden = !alpha.disabled;
    changed(values(form));
  }

  onTyped(form, update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
  return update;
}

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
    byId("baseline-note").textContent = "";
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
    const [size, known] = [fit.vocabulary_size, corpus.vocabulary - 1].map(whole);
    byId("baseline-note").textContent = say(fit.is_open ? "openBaseline" : "baseline", size, known);
  }

  return { render, update: (_, answer) => ((fit = answer), render()) };
}

export function testPanel(corpus) {
  let settings = null;
  let chosen = null;
  // The server keeps these, so that a reload does not forget that the test part was seen.
  let { tested } = corpus;
  const ask = asker("test", (answer) => {
    tested = answer?.tested ?? tested;
    render();
    byId("test-result").querySelector("p:has(strong)")?.scrollIntoView({ block: "nearest" });
  });

  function render() {
    byId("choose").disabled = !settings;
    byId("reveal").disabled = !chosen;
    const hint = !settings ? `error ${whyNoModel()}` : tested.length ? "alreadySeen" : "testHint";
    byId("test-note").textContent = chosen ? say("chosen", describe(chosen)) : say(hint);
    byId("test-note").className = !chosen && hint === "alreadySeen" ? "warning" : "quiet";
    const lines = tested.map(({ settings, test }) => {
      const said = [describe(settings), ...notes(test)].filter(Boolean).join(" · ");
      return make("p", "", make("strong", "", nats(test.loss)), " ", make("span", "quiet", said));
    });
    if (tested.length > 1) lines.push(make("p", "error", say("peeked")));
    byId("test-result").replaceChildren(...lines.reverse()); // The warning, and then the latest.
  }

  byId("test").hidden = !corpus.sizes.test;
  byId("choose").addEventListener("click", () => ((chosen = settings), render()));
  byId("reveal").addEventListener("click", () => ask(chosen));
  // No model can be chosen between a change of the controls and its answer.
  byId("settings").addEventListener("input", () => (byId("choose").disabled = byId("reveal").disabled = true));
  return { render, update: (latest) => ((settings = latest), (chosen = null), render()) };
}
