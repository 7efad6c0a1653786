// The controls for the smoother, the order and alpha.

import { byId, values } from "./dom.js";

const STOPS = [0, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 30, 100, 300, 1000];

// Call `changed` with the settings, now and whenever they change.
export function watchSettings(corpus, changed) {
  const form = byId("settings");
  const slider = byId("slider");
  const { alpha, order, smoothing } = form.elements;
  for (let n = 1; n <= corpus.most_order; n++) order.add(new Option(n, n, n === 2, n === 2));
  alpha.value = corpus.alpha;
  slider.max = STOPS.length - 1;

  function update(event) {
    if (event?.target === slider) alpha.value = STOPS[slider.value];
    else slider.value = STOPS.findLastIndex((stop) => stop <= alpha.value);
    slider.ariaValueText = alpha.value;
    slider.disabled = alpha.disabled = smoothing.value !== "additive";
    changed(values(form));
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
}
