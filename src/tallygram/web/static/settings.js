// The controls for the smoother, the order and alpha.

import { byId } from "./dom.js";
import { onTyped, values } from "./fields.js";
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
