// Save the table as it is shown: as CSV, or as a picture.

import { byId, make } from "./dom.js";

function download(name, blob) {
  const link = Object.assign(make("a"), { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The server has put an apostrophe before each label that a spreadsheet would run as a formula.
export function saveCsv(name, rows) {
  const cell = (value) => (typeof value === "string" ? `"${value.replaceAll('"', '""')}"` : value);
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  // Without the byte order mark, Excel garbles Chinese.
  download(`${name}.csv`, new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}

const [MARGIN, LINE, SHARPNESS] = [16, 22, 2];

// Draw the table's labels, colours and figures on a canvas, under some lines of text and above its scale.
export function savePicture(name, lines, [least, most]) {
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
