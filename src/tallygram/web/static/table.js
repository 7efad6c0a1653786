// The heat map, and the row and the division behind the selected cell.

import { bar, byId, chance, make, styled, whole } from "./dom.js";
import { quoted, say } from "./words.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function equation(label, above, below, result) {
  const fraction = make("span", "fraction", make("span", "", above), make("span", "", below));
  const figure = make("strong", "", chance(result));
  const sum = above ? [fraction, make("span", "", "= ", figure)] : [figure];
  return [make("p", "quiet", label), make("div", "equation", ...sum)];
}

export function tablePanel(corpus) {
  const { tokens, counts, totals } = corpus;
  const table = byId("table");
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

  function build() {
    if (cells.length) mark(false);
    columns = fit.columns;
    column = Math.min(column, columns.length - 1);
    columnHeads = columns.map(header("col"));
    columnHeads.at(-1).classList.toggle("unknown", fit.is_open);
    cells = tokens.map(() => columns.map(() => make("td")));
    styled(table, "size", columns.length).replaceChildren(
      make("tr", "", make("th"), ...columnHeads),
      ...cells.map((line, i) => make("tr", "", rowHeads[i], ...line)),
    );
    mark(true);
  }

  function paint() {
    const isCounts = byId("view").elements.view.value === "counts";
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

  function explain() {
    const [count, total] = [whole(counts[row][column] ?? 0), whole(totals[row])];
    const { alpha, smoothing } = settings;
    const added = [`${count} + ${alpha}`, `${total} + ${alpha} × ${whole(fit.vocabulary_size)}`];
    const sum = { additive: added, uniform: ["1", whole(fit.vocabulary_size)] }[smoothing];
    byId("division").replaceChildren(
      make("h3", "", say("pair", from(row), to(column))),
      ...equation(say("frequency"), count, total, corpus.frequencies[row][column] ?? 0),
      ...equation(say(`smoothed ${smoothing}`), ...(sum ?? ["", ""]), fit.probabilities[row][column]),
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
    byId("table-note").textContent = say("error no_model");
    if (!fit) return;
    if (columns.length !== fit.columns.length) build();
    const isPart = tokens.length < corpus.vocabulary;
    byId("table-note").textContent = [
      say("tableHint"),
      isPart ? say("part", tokens.length, whole(corpus.vocabulary)) : "",
      fit.is_open ? say("unknownColumn") : "",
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
  byId("view").addEventListener("input", render);
  return { render, update: (asked, answer) => (([fit, settings] = [answer, asked]), render()) };
}
