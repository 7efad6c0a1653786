// Samples under rules, and one sample drawn a token at a time.

import { asker } from "./ask.js";
import { bar, byId, chance, make, values } from "./dom.js";
import { say } from "./words.js";

const mark = (sample) => Object.assign(make("span", `mark ${sample.mark}`, say(sample.mark)), {
  title: say(`${sample.mark} means`),
});

export function samplePanel(corpus) {
  const form = byId("rules");
  let settings = null;
  let drawn = null;
  let lastRules = null;
  const ask = asker("sample", (answer) => ((drawn = answer), render()));

  function render() {
    const samples = drawn?.samples ?? [];
    const text = (sample) => (sample.text ? make("bdi", "", sample.text) : make("span", "quiet", say("empty")));
    byId("samples").replaceChildren(...samples.map((sample) => make("li", "", text(sample), mark(sample))));
    byId("samples").classList.toggle("long", samples.some((sample) => sample.text.length > 60));
    if (drawn?.shortfall) byId("sample-error").textContent = say("shortfall", drawn.shortfall);
  }

  function draw() {
    lastRules = JSON.stringify(values(form));
    ask({ ...settings, ...values(form) });
  }

  form.elements.pattern.disabled = corpus.unit !== "char";
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // The same seed and rules would only give the same samples again.
    if (drawn && lastRules === JSON.stringify(values(form))) form.elements.seed.stepUp();
    draw();
  });
  return { render, update: (latest) => ((settings = latest), draw()) };
}

export function stepPanel() {
  let settings = null;
  let seed = 0;
  let sample = null;
  let taken = 0;
  const ask = asker("steps", (answer) => ((sample = answer), (taken = 0), render()));
  const isDone = () => !sample || taken === sample.steps.length;

  function render() {
    byId("step").textContent = say(isDone() ? "again" : "step");
    byId("finish").disabled = isDone();
    if (!sample) return;
    const tokens = [".", ...sample.steps.slice(0, taken).map((step) => step.token)];
    const next = Math.max(taken, 1);
    const role = (index) => (index === next ? "selected" : index > next - sample.order ? "context" : "");
    const chips = tokens.map((token, index) => make("bdi", `token ${role(index)}`, token));
    byId("drawn").replaceChildren(...chips, ...(isDone() ? [mark(sample)] : []));
    const { choices, others } = sample.steps[next - 1];
    const longest = Math.max(...choices.map(([, p]) => p));
    byId("choices").replaceChildren(
      ...choices.map(([token, p, isDrawn]) => bar(token, p / longest, chance(p), taken && isDrawn ? "selected" : "")),
      ...(others ? [bar(say("others"), 0, chance(others), "aside")] : []),
    );
    const ending = sample.mark === "truncated" ? "truncated means" : "ended";
    byId("step-note").textContent = say(isDone() ? ending : taken ? "stepHint" : "startHint");
  }

  byId("step").addEventListener("click", () => {
    if (isDone()) return ask({ ...settings, seed: ++seed });
    taken++;
    render();
  });
  byId("finish").addEventListener("click", () => {
    taken = sample.steps.length;
    render();
    byId("step").focus();
  });
  return { render, update: (latest) => ((settings = latest), ask({ ...settings, seed })) };
}
