// Samples under rules, and one sample drawn a token at a time.

import { asker, report, unknownWarning } from "./ask.js";
import { bar, byId, chance, enter, make, onTyped, values } from "./dom.js";
import { say } from "./words.js";

const mark = (sample) => Object.assign(make("span", `mark ${sample.mark}`, say(sample.mark)), {
  title: say(`${sample.mark} means`),
});

export function samplePanel(corpus) {
  const form = byId("rules");
  let settings = null;
  let drawn = null;
  let drawnFor = null;
  const ask = asker("sample", (answer, asked) => {
    [drawn, drawnFor] = [answer, asked];
    if (answer) report("sample", answer.shortfall);
    render();
  });
  const draw = () => ask(settings && { ...settings, ...values(form) });

  function render() {
    const samples = drawn?.samples ?? [];
    const text = (sample) => (sample.text ? make("bdi", "", sample.text) : make("span", "quiet", say("empty")));
    byId("samples").replaceChildren(...samples.map((sample) => make("li", "", text(sample), mark(sample))));
    byId("samples").classList.toggle("long", samples.some((sample) => sample.text.length > 40));
    const isStale = Boolean(drawnFor) && Object.entries(values(form)).some(([name, value]) => value !== drawnFor[name]);
    for (const id of ["samples", "sample-error", "sample-warning"]) byId(id).classList.toggle("stale", isStale);
    byId("sample-note").textContent = isStale ? say("oldSamples") : "";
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
    if (event.submitter === byId("more")) enter(seed, Number(seed.value) + 1);
    draw();
  });
  onTyped(form, render);
  render();
  return { render, update: (latest) => ((settings = latest), draw()) };
}

export function stepPanel() {
  let settings = null;
  let place = 0; // Which of the samples is replayed.
  let sample = null;
  let taken = 0;
  const ask = asker("steps", (answer) => ((sample = answer), (taken = 0), render()));
  const form = byId("rules");
  const draw = () => ask(settings && { ...settings, ...values(form), place });
  const isDone = () => !sample || taken === sample.steps.length;

  function render() {
    byId("step").textContent = say(isDone() ? "again" : "step");
    byId("finish").disabled = isDone();
    byId("steps-warning").textContent = unknownWarning(sample?.unknown);
    for (const id of ["drawn", "choices", "step-note", "replayed", "step-rules"]) byId(id).replaceChildren();
    if (!sample) return;
    const { seed, n, prefix, ...rules } = values(form);
    byId("replayed").textContent = say("replayed", sample.place + 1, sample.of, seed);
    if (Object.values(rules).some((value) => value || value === 0)) byId("step-rules").textContent = say("beforeRules");
    const tokens = [".", ...sample.given, ...sample.steps.slice(0, taken).map(({ token }) => token)];
    const step = Math.max(taken, 1);
    const next = sample.given.length + step;
    const role = (index) => (index === next ? "selected" : index > next - sample.order ? "context" : "");
    const chips = tokens.map((token, index) => make("bdi", `token ${role(index)}`, token));
    byId("drawn").replaceChildren(...chips, ...(isDone() ? [mark(sample)] : []));
    const ending = sample.mark === "truncated" ? "truncated means" : "ended";
    const opening = sample.given.length ? "prefixHint" : "startHint";
    byId("step-note").textContent = say(isDone() ? ending : taken ? "stepHint" : opening);
    if (!sample.steps.length) return; // "Begins with" has already reached the limit on length.
    const { likeliest, token: drawn, probability } = sample.steps[step - 1];
    // An unlikely token joins the list only once it is drawn.
    const choices = [...new Map([...likeliest, ...(taken ? [[drawn, probability]] : [])])];
    const others = choices.reduce((rest, [, p]) => rest - p, 1);
    const longest = Math.max(...choices.map(([, p]) => p));
    byId("choices").replaceChildren(
      ...choices.map(([token, p]) => bar(token, p / longest, chance(p), taken && token === drawn ? "selected" : "")),
      ...(others > 1e-9 ? [bar(say("others"), 0, chance(others), "aside")] : []),
    );
  }

  byId("step").addEventListener("click", () => {
    if (!isDone()) return taken++, render();
    if (sample && sample.place + 1 === sample.of) return form.requestSubmit(byId("more"));
    if (sample) place = sample.place + 1;
    draw();
  });
  byId("finish").addEventListener("click", () => {
    taken = sample.steps.length;
    render();
    byId("step").focus();
  });
  onTyped(form, () => ((place = 0), draw()));
  form.addEventListener("submit", () => sample || draw()); // The server may be back.
  return { render, update: (latest) => ((settings = latest), (place = 0), draw()) };
}
