// Training and validation loss against alpha and against order, with the present choice marked.

import { asker } from "./ask.js";
import { byId, enter, make, nats } from "./dom.js";
import { describe } from "./settings.js";
import { say } from "./words.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 200, 38, 362, 34, 178];
// The curves take dozens of models, so they wait this many milliseconds for the slider to rest.
const REST = 200;

// Where each axis has its ticks, and where it puts a value, from 0 to 1.
const axesOf = (corpus) => ({
  alpha: {
    ticks: [0, 0.001, 0.01, 0.1, 1, 10, 100, 1000],
    place: (alpha) => Math.min(Math.max((Math.log10(alpha) + 5) / 8, 0), 1),
  },
  order: {
    ticks: Array.from({ length: corpus.most_order }, (_, index) => index + 1),
    place: (order) => (order - 1) / (corpus.most_order - 1),
  },
});

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function roundTicks(least, most) {
  const rough = (most - least || 1) / 5;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const first = Math.floor(least / step);
  const length = Math.max(Math.ceil(most / step) - first + 1, 2);
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

function chart(name, axis, points, present) {
  const parts = ["train", "valid"].filter((part) => points[0][part]);
  const finite = (part) => points.filter((point) => point[part] && point[part].loss !== null);
  const losses = parts.flatMap((part) => finite(part).map((point) => point[part].loss));
  const ticks = roundTicks(Math.min(...losses), Math.max(...losses));
  const x = (value) => LEFT + 10 + axis.place(value) * (RIGHT - LEFT - 10);
  const y = (loss) => BOTTOM - ((loss - ticks[0]) / (ticks.at(-1) - ticks[0])) * (BOTTOM - TOP);
  const dot = (part) => ({ at, [part]: { loss } }) => {
    const title = shape("title", {}, `${say(name)} ${at} · ${say(part)} ${nats(loss)}`);
    if (loss === null) return shape("text", { x: x(at), y: TOP - 4 }, "∞", title);
    return shape("circle", { cx: x(at), cy: y(loss), r: at === present ? 4.5 : 2.5 }, title);
  };
  const curve = (part) => shape(
    "g", { class: part },
    shape("polyline", { points: finite(part).map((point) => [x(point.at), y(point[part].loss)]).join(" ") }),
    ...points.map(dot(part)),
  );
  const [best] = finite("valid").sort((a, b) => a.valid.loss - b.valid.loss);
  const picture = shape(
    "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": say(`against ${name}`) },
    ...ticks.flatMap((tick) => [
      shape("line", { x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
      shape("text", { class: "left", x: LEFT - 4, y: y(tick) + 4 }, tick),
    ]),
    ...axis.ticks.map((tick) => shape("text", { x: x(tick), y: HEIGHT - 5 }, tick)),
    shape(
      "g", { class: "present" },
      shape("line", { x1: x(present), x2: x(present), y1: TOP - 16, y2: BOTTOM }),
      shape("text", { x: Math.min(x(present), RIGHT - 16), y: TOP - 21 }, say("present", present)),
    ),
    ...parts.map(curve),
    ...(best ? [shape("circle", { class: "best", cx: x(best.at), cy: y(best.valid.loss), r: 8 })] : []),
  );
  return [picture, make("p", "", best ? say(`best ${name}`, best.at, nats(best.valid.loss)) : "")];
}

export function curvePanel(corpus) {
  const axes = axesOf(corpus);
  let settings = null;
  let curves = null;
  let askedFor = null;
  let resting = null;
  const ask = asker("curves", (answer, asked) => (([curves, askedFor] = [answer, asked]), render()));

  const smallAlpha = Number((corpus.settings.alpha / 100).toPrecision(1));

  function teach() {
    const isAdditive = curves && settings.smoothing === "additive";
    // If even the training loss rises, the added counts hide the overfitting.
    const training = curves?.order.map(({ train }) => train.loss);
    const isSwamped = isAdditive && askedFor.alpha > smallAlpha && training.at(-1) > 1.05 * Math.min(...training);
    const lessons = ["overfitting", isSwamped ? "swamped" : `order ${settings?.smoothing}`];
    if (!corpus.sizes.valid) lessons.splice(1, 1, "noValidCurve");
    byId("order-lesson").textContent = curves ? lessons.map((key) => say(key)).join(say("space")) : "";
    Object.assign(byId("small-alpha"), { hidden: !lessons.includes("swamped"), textContent: say("tryAlpha", smallAlpha) });
  }

  function render() {
    teach();
    for (const [name, axis] of Object.entries(axes)) {
      const figure = byId(`${name}-curve`);
      figure.replaceChildren();
      if (!curves) continue;
      // A curve still holds when only its own setting has moved.
      const held = describe({ ...askedFor, [name]: null });
      figure.classList.toggle("stale", held !== describe({ ...settings, [name]: null }));
      const body = curves[name].length
        ? [make("p", "quiet", held), ...chart(name, axis, curves[name], settings[name])]
        : [make("p", "quiet", say("noAlpha"))];
      figure.append(make("h3", "", say(`against ${name}`)), ...body);
    }
  }

  function update(latest) {
    settings = latest;
    clearTimeout(resting);
    if (!settings) return ask(null);
    resting = setTimeout(() => ask(settings), REST);
    render();
  }

  byId("small-alpha").addEventListener("click", () => enter(byId("settings").elements.alpha, smallAlpha));
  return { render, update };
}
