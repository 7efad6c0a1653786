// Start the page. Each panel has `update`, for new settings, and `render`, for a new language.

import { asker } from "./ask.js";
import { byId, whole } from "./dom.js";
import { lossPanel, testPanel } from "./losses.js";
import { samplePanel, stepPanel } from "./samples.js";
import { watchSettings } from "./settings.js";
import { surprisePanel } from "./surprise.js";
import { tablePanel } from "./table.js";
import { say, switchLanguage, translate } from "./words.js";

function start(corpus) {
  const table = tablePanel(corpus);
  const panels = [testPanel(corpus), samplePanel(corpus), stepPanel(), surprisePanel(corpus)];
  const losses = lossPanel(corpus);
  const fit = asker("fit", (answer, settings) => {
    losses.update(answer);
    if (!answer) return;
    table.update(answer, settings);
    for (const panel of panels) panel.update(settings);
  });
  const describe = () => {
    const { train, valid, test } = corpus.sizes;
    byId("corpus").textContent = say("corpus", corpus.name, ...[train, valid, test].map(whole));
  };
  byId("language").addEventListener("click", () => {
    describe();
    for (const panel of [table, losses, ...panels]) panel.render();
  });
  document.title = `${corpus.name} · Tallygram`;
  describe();
  watchSettings(corpus, fit);
  document.querySelector("main").hidden = false;
}

translate();
byId("language").addEventListener("click", switchLanguage);
byId("corpus").textContent = say("loading");
asker("corpus", (corpus) => corpus && start(corpus))({});
