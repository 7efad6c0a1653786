// Start the page. Each panel has `render`, for a new language, and `update`, for new settings.
// Settings that gave no model reach it as null, so that it shows no results of older ones.

import { asker, rewordErrors } from "./ask.js";
import { contextPanel, surprisePanel } from "./context.js";
import { curvePanel } from "./curves.js";
import { byId, keepControls, onTyped, restoreControls, whole } from "./dom.js";
import { pastePanel } from "./paste.js";
import { samplePanel, stepPanel } from "./samples.js";
import { lossPanel, smootherPanel, testPanel, watchSettings } from "./settings.js";
import { tablePanel } from "./table.js";
import { say, switchLanguage, translate } from "./words.js";

function start(corpus) {
  document.body.dataset.unit = corpus.unit;
  const panels = [
    smootherPanel, lossPanel, tablePanel, testPanel, curvePanel, contextPanel, samplePanel, stepPanel, surprisePanel,
  ].map((panel) => panel(corpus));
  let failed = null;
  const fit = asker("fit", (answer, settings) => {
    failed = answer ? null : settings;
    // Alpha is empty for a moment while it is retyped. Emptied panels keep their height, or the page would jump.
    for (const section of document.querySelectorAll("main > section")) {
      section.style.minHeight = answer ? "" : `${section.offsetHeight}px`;
    }
    for (const panel of panels) panel.update(answer && settings, answer);
  });
  const describe = () => {
    const { train, valid, test } = corpus.sizes;
    const name = corpus.name || say("pasted");
    byId("corpus").textContent = say("corpus", name, ...[train, valid, test].map(whole));
    document.title = `${name} · Tallygram`;
  };
  byId("language").addEventListener("click", () => {
    describe();
    for (const panel of panels) panel.render();
    rewordErrors(); // Errors quote labels, some of which the panels have only now written.
  });
  describe();
  restoreControls();
  const refit = watchSettings(corpus, fit);
  const main = document.querySelector("main");
  onTyped(main, keepControls);
  // The server may be back, so any button tries failed settings again.
  main.addEventListener("click", ({ target }) => failed && target.matches("button") && refit());
  main.hidden = false;
}

// A box that scrolls sideways says so, since a phone shows no scroll bar.
for (const box of document.querySelectorAll(".scroll")) {
  const observer = new ResizeObserver(() => box.classList.toggle("overflows", box.scrollWidth > box.clientWidth));
  for (const element of [box, box.firstElementChild]) observer.observe(element);
}
translate();
byId("language").addEventListener("click", () => (switchLanguage(), rewordErrors()));
byId("corpus").textContent = say("loading");
asker("corpus", (given) => given && pastePanel(given, start))({});
