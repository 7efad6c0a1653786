// Samples under rules, and one sample drawn a token at a time.

import { asker } from "./ask.js";
import { bar, byId, chance, make } from "./dom.js";
import { report, unknownWarning } from "./errors.js";
import { onTyped, typed, values } from "./fields.js";
import { say } from "./words.js";

const mark = (sample) => Object.assign(make("span", `mark ${sample.mark}`, say(sample.mark)), {
  title: say(`${sample.mark} means`),
});

export function samplePanel(corpus) {
  const form = byId("rules");
  let settings = null;
  let drawn = null;
  const ask = asker("sample", (answer) => {
    drawn = answer;
    if (answer) report("sample", answer.shortfall);
    render();
  });
  const draw = () => ask(settings && { ...settings, ...values(form) });

  function render() {
    const samples = drawn?.samples ?? [];
    const text = (sample) => (sample.text ? make("bdi", "", sample.text) : make("span", "quiet", say("empty")));
    byId("samples").replaceChildren(...samples.map((sample) => make("li", "", text(sample), mark(sample))));
    byId("samples").classList.toggle("long", samples.some((sample) => sample.text.length > 40));
    byId("sample-warning").textContent = unknownWarning(drawn?.unknown);
    for (const element of form.querySelectorAll("[data-length]")) {
      element.textContent = say(element.dataset.length, say(`unit ${corpus.unit}`));
    }
  }

  if (corpus.unit !== "char") {
    // Rare words and stray fragments read as noise. The rules that cut them are opened, to be seen.
    form.elements.n.value = 6;
    form.elements.min_length.value = Math.min(corpus.mean_length, 6);
    form.elements.top_p.value = 0.7;
    form.querySelector("details").open = true;
    form.elements.pattern.disabled = true;
    byId("no-pattern").hidden = false;
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { seed } = form.elements;
    if (event.submitter === byId("more")) seed.value = Number(seed.value) + 1;
    draw();
  });
  render();
  return { render, update: (latest) => ((settings = latest), draw()) };
}

export function stepPanel() {
  let settings = null;
  let seed = 0;
  let sample = null;
  let taken = 0;
  const ask = asker("steps", (answer) => ((sample = answer), (taken = 0), render()));
  const { prefix } = byId("rules").elements;
  const draw = () => ask(settings && { ...settings, seed, prefix: typed(prefix) });
  const isDone = () => !sample || taken === sample.steps.length;

  function render() {
    byId("step").textContent = say(isDone() ? "again" : "step");
    byId("finish").disabled = isDone();
    byId("steps-warning").textContent = unknownWarning(sample?.unknown);
    for (const id of ["drawn", "choices", "step-note"]) byId(id).replaceChildren();
    if (!sample) return;
    const tokens = [".", ...sample.given, ...sample.steps.slice(0, taken).map(({ token }) => token)];
    const step = Math.max(taken, 1);
    const next = sample.given.length + step;
    const role = (index) => (index === next ? "selected" : index > next - sample.order ? "context" : "");
    const chips = tokens.map((token, index) => make("bdi", `token ${role(index)}`, token));
    byId("drawn").replaceChildren(...chips, ...(isDone() ? [mark(sample)] : []));
    const { likeliest, token: drawn, probability } = sample.steps[step - 1];
    // An unlikely token joins the list only once it is drawn.
    const choices = [...new Map([...likeliest, ...(taken ? [[drawn, probability]] : [])])];
    const others = choices.reduce((rest, [, p]) => rest - p, 1);
    const longest = Math.max(...choices.map(([, p]) => p));
    byId("choices").replaceChildren(
      ...choices.map(([token, p]) => bar(token, p / longest, chance(p), taken && token === drawn ? "selected" : "")),
      ...(others > 1e-9 ? [bar(say("others"), 0, chance(others), "aside")] : []),
    );
    const ending = sample.mark === "truncated" ? "truncated means" : "ended";
    const opening = sample.given.length ? "prefixHint" : "startHint";
    byId("step-note").textContent = say(isDone() ? ending : taken ? "stepHint" : opening);
  }

  byId("step").addEventListener("click", () => {
    if (isDone()) return seed++, draw();
    taken++;
    render();
  });
  byId("finish").addEventListener("click", () => {
    taken = sample.steps.length;
    render();
    byId("step").focus();
  });
  onTyped(prefix, draw);
  return { render, update: (latest) => ((settings = latest), draw()) };
}
