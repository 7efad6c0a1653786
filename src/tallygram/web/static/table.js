// The heat map, the row and the division behind the selected cell, and saving the map as CSV or as a picture.

import { whyNoModel } from "./ask.js";
import { bar, byId, chance, make, styled, whole } from "./dom.js";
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

function download(name, blob) {
  const link = Object.assign(make("a"), { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The server has put an apostrophe before each label that a spreadsheet would run as a formula.
function saveCsv(name, rows) {
  const cell = (value) => (typeof value === "string" ? `"${value.replaceAll('"', '""')}"` : value);
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  // Without the byte order mark, Excel garbles Chinese.
  download(`${name}.csv`, new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}

const [MARGIN, LINE, SHARPNESS] = [16, 22, 2];

// Draw the table's labels, colours and figures on a canvas, under some lines of text and above its scale.
function savePicture(name, lines, [least, most]) {
  const [[, ...heads], ...rows] = [...byId("table").rows].map((row) => [...row.cells]);
  const canvas = make("canvas");
  const pen = canvas.getContext("2d");
  const font = `14px ${getComputedStyle(document.body).fontFamily}`;
  const widest = (texts) => Math.max(...texts.map((text) => Object.assign(pen, { font }).measureText(text).width));
  const label = (head) => head.textContent.replace(/(?<=^.{20}).{2,}/su, "…");
  const side = rows[0][1].textContent ? 64 : 26;
  const labels = widest(heads.map(label));
  const isTurned = labels > side;
  const [left, top] = [MARGIN + labels + 8, MARGIN + LINE * lines.length + (isTurned ? labels + 8 : LINE)];
  const bottom = top + side * rows.length;
  canvas.width = SHARPNESS * (Math.max(left + side * heads.length, MARGIN + widest(lines), left + 360) + 2 * MARGIN);
  canvas.height = SHARPNESS * (bottom + LINE + 2 * MARGIN);

  function box(colour, ...place) {
    Object.assign(pen, { fillStyle: colour }).fillRect(...place);
  }

  function write(text, x, y, textAlign, { colour = "#1c2330", turn = 0 } = {}) {
    pen.save();
    pen.translate(x, y);
    pen.rotate(turn);
    Object.assign(pen, { font, textAlign, textBaseline: "middle", fillStyle: colour }).fillText(text, 0, 0);
    pen.restore();
  }

  pen.scale(SHARPNESS, SHARPNESS);
  box("white", 0, 0, canvas.width, canvas.height);
  lines.forEach((line, i) => write(line, MARGIN, MARGIN + LINE * i + 6, "left"));
  heads.forEach((head, j) => {
    const x = left + side * (j + 0.5);
    if (isTurned && [...label(head)].length > 1) write(label(head), x, top - 6, "left", { turn: -Math.PI / 2 });
    else write(label(head), x, top - 12, "center");
  });
  rows.forEach(([head, ...cells], i) => {
    const y = top + side * i;
    write(label(head), left - 8, y + side / 2, "right");
    cells.forEach((cell, j) => {
      const { backgroundColor, color } = getComputedStyle(cell);
      box(backgroundColor, left + side * j, y, side - 1, side - 1);
      const text = cell.textContent || (cell.matches(".zero") ? "·" : "");
      write(text, left + side * (j + 0.5), y + side / 2, "center", { colour: color });
    });
  });
  const [x, y] = [left + widest([`· = 0    ${least}`]) + 8, bottom + MARGIN + LINE / 2];
  write(`· = 0    ${least}`, left, y, "left");
  for (let step = 0; step <= 100; step++) box(`color-mix(in oklab, #023e9c ${step ** 2 / 100}%, #e6f1fc)`, x + step, y - 6, 2, 12);
  write(most, x + 110, y, "left");
  canvas.toBlob((blob) => download(`${name}.png`, blob));
}
