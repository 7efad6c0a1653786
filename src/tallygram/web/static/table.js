// The heat map, and the row and the division behind the selected cell.

import { bar, byId, chance, make, styled, whole } from "./dom.js";
import { whyNoModel } from "./errors.js";
import { saveCsv, savePicture } from "./saving.js";
import { describe } from "./settings.js";
import { quoted, say } from "./words.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const fraction = (above, below) => make("span", "fraction", make("span", "", above), make("span", "", below));
const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: 3 });

function equation(label, formula, result) {
  const figure = make("span", "", "= ", make("strong", "", chance(result)));
  return [make("p", "quiet", label), make("div", "equation", formula, figure)];
}

export function tablePanel(corpus) {
  const { tokens, counts, totals } = corpus;
  const table = byId("table");
  const isPart = tokens.length < corpus.vocabulary;
  const label = (token) => make("span", /[\p{L}\p{N}]|.{4}/u.test(token) ? "word" : "", token);
  const header = (scope) => (token) => Object.assign(make("th", "", label(token)), { scope });
  const rowHeads = tokens.map(header("row"));
  let columns = []; // The tokens and, under some smoothers, the unknown class.
  let columnHeads = [];
  let cells = [];
  let row = 0;
  let column = counts[0].indexOf(Math.max(...counts[0]));
  let fit = null;
  let settings = null;

  const from = (index) => (index ? quoted(tokens[index]) : say("start"));
  const to = (index) => (index ? quoted(columns[index]) : say("end"));

  const view = () => byId("view").elements.view.value;

  function build() {
    if (cells.length) mark(false);
    columns = fit.columns;
    column = Math.min(column, columns.length - 1);
    columnHeads = columns.map(header("col"));
    columnHeads.at(-1).classList.toggle("unknown", columns.length > tokens.length);
    cells = tokens.map(() => columns.map(() => make("td")));
    styled(table, "size", columns.length).replaceChildren(
      make("tr", "", make("th"), ...columnHeads),
      ...cells.map((line, i) => make("tr", "", rowHeads[i], ...line)),
    );
    mark(true);
  }

  function paint() {
    const isCounts = view() === "counts";
    const { shades, scale } = isCounts ? corpus : fit;
    const [figures, write] = isCounts ? [counts, whole] : [fit.probabilities, chance];
    cells.forEach((line, i) => line.forEach((cell, j) => {
      // The unknown class has no counts.
      const [figure, shade] = [figures[i][j] ?? 0, shades[i][j] ?? 0];
      styled(cell, "shade", shade).classList.toggle("zero", figure === 0);
      cell.classList.toggle("dark", shade > 0.8);
      if (tokens.length <= 8) cell.textContent = isCounts ? whole(figure) : figure.toFixed(2);
      cell.title = `${tokens[i]} → ${columns[j]}: ${write(figure)}`;
    }));
    const [least, most] = scale.map((end) => make("span", "", isCounts ? whole(end) : end));
    byId("scale").replaceChildren(
      make("span", "swatch"), make("span", "", "0"), least, make("span", "ramp"), most, say("logScale"),
    );
  }

  // The smoother's formula with the selected cell's numbers in it, and what each of them is.
  function smoothed(count, total) {
    const { alpha, smoothing } = settings;
    const size = whole(fit.vocabulary_size);
    if (smoothing === "uniform") return [fraction("1", size), []];
    if (smoothing === "additive") return [fraction(`${whole(count)} + ${alpha}`, `${total} + ${alpha} × ${size}`), []];
    const [shared, share] = [rounded(fit.shared[row]), chance(fit.shares[column])];
    if (smoothing === "witten-bell") {
      const terms = [say("kindsAfter", shared, from(row)), say("shareByCount", share, to(column))];
      return [fraction(`${whole(count)} + ${shared} × ${share}`, `${total} + ${shared}`), terms];
    }
    const discount = rounded(fit.discounts[Math.min(count, 3) - 1] ?? 0);
    const terms = [say("discount", discount), say("freed", shared), say("shareByVariety", share, to(column), whole(fit.preceding[column]))];
    return [fraction(`${whole(count)} − ${discount} + ${shared} × ${share}`, total), terms];
  }

  function explain() {
    const [count, total] = [counts[row][column] ?? 0, whole(totals[row])];
    const [formula, terms] = smoothed(count, total);
    byId("division").replaceChildren(
      make("h3", "", say("pair", from(row), to(column))),
      ...equation(say("frequency"), fraction(whole(count), total), corpus.frequencies[row][column] ?? 0),
      ...equation(say(`smoothed ${settings.smoothing}`), formula, fit.probabilities[row][column]),
      ...terms.map((term) => make("p", "quiet", term)),
    );
    byId("row-title").textContent = say("row", from(row), total);
    const longest = Math.max(...counts[row], 1);
    const bars = counts[row].map((n, j) => bar(tokens[j], n / longest, whole(n), j === column ? "selected" : ""));
    if (corpus.others[row]) bars.push(bar(say("others"), 0, whole(corpus.others[row]), "aside"));
    byId("row").replaceChildren(...bars);
  }

  function mark(isSelected) {
    Object.assign(cells[row][column], { ariaSelected: isSelected, tabIndex: isSelected ? 0 : -1 });
    for (const head of [rowHeads[row], columnHeads[column]]) head.classList.toggle("selected", isSelected);
  }

  function select(i, j) {
    if (!fit || !cells[i]?.[j]) return;
    mark(false);
    [row, column] = [i, j];
    mark(true);
    cells[row][column].focus();
    explain();
  }

  function render() {
    byId("pair").hidden = !fit;
    byId("table-note").textContent = say(`error ${whyNoModel()}`);
    if (!fit) return;
    if (columns.length !== fit.columns.length) build();
    byId("table-note").textContent = [
      say("tableKey"),
      say("tableHint"),
      isPart ? say("part", tokens.length, whole(corpus.vocabulary)) : "",
      columns.length > tokens.length ? say("unknownColumn") : "",
      settings.order === 2 ? "" : say("pairsOnly", settings.order),
    ].join(say("space"));
    paint();
    explain();
  }

  const isLong = tokens.some((token) => [...token].length > 3);
  for (const element of [table, byId("row")]) element.classList.toggle("long", isLong);
  table.addEventListener("click", ({ target }) => {
    if (target.matches("td")) select(target.parentNode.rowIndex - 1, target.cellIndex - 1);
  });
  table.addEventListener("keydown", (event) => {
    const move = { ...MOVES, Home: [0, -column], End: [0, columns.length - 1 - column] }[event.key];
    if (!move || event.altKey) return;
    event.preventDefault();
    select(row + move[0], column + move[1]);
  });
  byId("save-csv").addEventListener("click", () => {
    const isCounts = view() === "counts";
    const figures = isCounts ? counts : fit.probabilities;
    // In a part of the table, one more column brings each row up to its total.
    const rest = (i) => (isCounts ? corpus.others[i] : Math.max(figures[i].reduce((left, p) => left - p, 1), 0));
    saveCsv(view(), [
      [null, ...fit.csv_labels.slice(0, figures[0].length), ...(isPart ? ["(all others)"] : [])],
      ...figures.map((line, i) => [fit.csv_labels[i], ...line, ...(isPart ? [rest(i)] : [])]),
    ]);
  });
  byId("save-picture").addEventListener("click", () => {
    const isCounts = view() === "counts";
    const title = [corpus.name || say("pasted"), say(view()), ...(isCounts ? [] : [describe({ ...settings, order: 2 })])];
    const lines = [title.join(" · "), say("tableKey"), ...(isPart ? [say("part", tokens.length, whole(corpus.vocabulary))] : [])];
    const [least, most] = (isCounts ? corpus : fit).scale;
    savePicture(view(), lines, [least, `${whole(most)} ${say("logScale")}`]);
  });
  byId("view").addEventListener("input", render);
  return { render, update: (asked, answer) => (([fit, settings] = [answer, asked]), render()) };
}
