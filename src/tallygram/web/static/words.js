// Everything that the page says, in English and in Chinese.

const WORDS = {
  space: [" ", ""],
  language: ["中文", "English"],
  loading: ["Counting…", "正在计数……"],
  corpus: [
    (name, train, valid, test) => `${name} · ${train} training, ${valid} validation and ${test} test sequences`,
    (name, train, valid, test) => `${name} · 训练集 ${train} 条，验证集 ${valid} 条，测试集 ${test} 条`,
  ],
  offline: [
    "The explorer does not answer. Check that “tallygram explore” is still running.",
    "连接不上服务，请确认 tallygram explore 仍在运行。",
  ],
  refused: [(reason) => reason, (reason) => `无法完成：${reason}`],

  model: ["Model", "模型"],
  smoothing: ["Smoothing", "平滑方法"],
  additive: ["Additive", "加法平滑"],
  uniformSmoother: ["Uniform", "均匀分布"],
  order: ["Order", "阶数"],
  alphaSlider: ["Added to every count", "给每个计数加上"],
  alpha: ["alpha", "alpha"],
  settings: [
    (name, order, alpha) => `${name}, order ${order}${alpha === null ? "" : `, alpha ${alpha}`}`,
    (name, order, alpha) => `${name}，${order} 阶${alpha === null ? "" : `，alpha = ${alpha}`}`,
  ],

  loss: ["Loss", "损失"],
  train: ["Training", "训练集"],
  valid: ["Validation", "验证集"],
  uniform: ["Uniform", "均匀基线"],
  lossHint: ["In nats; lower is better. Choose by validation loss.", "单位为奈特，越低越好。请按验证损失选参数。"],
  noValid: [
    "The corpus is too small to hold any of it out, so all of it is counted.",
    "语料太少，分不出验证集和测试集，已全部用于计数。",
  ],
  impossible: [
    (n) => `Predictions of probability 0: ${n}. One makes the loss infinite.`,
    (n) => `有 ${n} 次预测的概率为 0，损失因此为无穷大。`,
  ],
  unknown: [(n) => `Unknown tokens left out: ${n}.`, (n) => `另有 ${n} 个词表外的词元未计入。`],

  testLoss: ["Test loss", "测试损失"],
  testHint: ["Choose first, then look once.", "先选定参数，再看测试集，而且只看一次。"],
  choose: ["Choose this model", "选定当前模型"],
  reveal: ["Show loss", "查看损失"],
  chosen: [(settings) => `Chosen: ${settings}.`, (settings) => `已选定：${settings}。`],
  peeked: [
    "Choosing among these makes the test part a second validation part, and its loss too hopeful.",
    "如果照着这些结果再挑参数，测试集就成了第二个验证集，测出的损失会偏乐观。",
  ],

  table: ["What follows what", "谁跟在谁后面"],
  counts: ["Counts", "计数"],
  probabilities: ["Probabilities", "概率"],
  tableHint: [
    "A row is a token and a column is the next one; “.” is the start or the end. Click a cell, or use the arrow keys.",
    "行是当前词元，列是下一个词元，“.”表示开头或结尾。点击格子或按方向键查看。",
  ],
  part: [
    (shown, all) => `These are the ${shown} most frequent tokens of ${all}.`,
    (shown, all) => `词表共 ${all} 项，这里只列出最常见的 ${shown} 项。`,
  ],
  pairsOnly: [
    (order) => `The table stays at order 2; the rest of the page uses order ${order}.`,
    (order) => `表格始终按 2 阶显示，页面其余部分用的是 ${order} 阶模型。`,
  ],
  logScale: ["(log scale)", "（对数刻度）"],
  quoted: [(token) => `“${token}”`, (token) => `“${token}”`],
  start: ["the start", "开头"],
  end: ["the end", "结尾"],
  pair: [(from, to) => `From ${from} to ${to}`, (from, to) => `${from}之后是${to}`],
  frequency: ["Count over the row’s total", "计数除以该行总数"],
  "smoothed additive": ["With alpha added to each count", "每个计数加上 alpha 之后"],
  "smoothed uniform": ["Ignoring the counts", "不看计数，一律均分"],
  "smoothed kneser-ney": ["Smoothed by Kneser-Ney", "经 Kneser-Ney 平滑后"],
  "smoothed witten-bell": ["Smoothed by Witten-Bell", "经 Witten-Bell 平滑后"],
  row: [(from, total) => `After ${from}: ${total} in all`, (from, total) => `${from}之后：共 ${total} 次`],
  others: ["others", "其他"],

  samples: ["Samples", "采样"],
  seed: ["Seed", "随机种子"],
  howMany: ["How many", "数量"],
  prefix: ["Begins with", "开头是"],
  suffix: ["Ends with", "结尾是"],
  draw: ["Draw", "生成"],
  moreRules: ["More rules", "更多规则"],
  contains: ["Contains", "包含"],
  minLength: ["Shortest", "最短长度"],
  maxLength: ["Longest", "最长长度"],
  temperature: ["Temperature", "温度"],
  pattern: ["Regular expression", "正则表达式"],
  unique: ["No repeats", "不重复"],
  novel: ["Only new ones", "只要新的"],
  empty: ["(empty)", "（空）"],
  shortfall: [(reason) => reason, (reason) => `符合规则的样本不够：${reason}`],
  new: ["new", "新"],
  seen: ["seen", "见过"],
  truncated: ["truncated", "截断"],
  "new means": ["Not in the training part.", "训练集里没有。"],
  "seen means": ["In the training part.", "训练集里出现过。"],
  "truncated means": ["Stopped at the length limit, before the end was drawn.", "还没抽到结尾，就达到了长度上限。"],

  steps: ["One draw, step by step", "一步一步抽"],
  step: ["Draw a token", "抽下一个"],
  again: ["Start another", "再来一次"],
  finish: ["Run to the end", "直接抽完"],
  startHint: ["From the start, these are the first token’s chances.", "从边界出发。下面是第一个词元的概率分布。"],
  stepHint: ["The blue context gave these chances; orange was drawn.", "蓝色的上下文给出下面的概率，橙色是抽中的词元。"],
  ended: ["The boundary was drawn, so the sample ends.", "抽到了边界，这个样本到此结束。"],

  surprise: ["Surprise", "意外程度"],
  typeHere: ["Type anything to see each token’s loss", "随便输入点什么，看看每个词元的损失"],
  expected: ["expected", "意料之中"],
  surprising: ["surprising", "出乎意料"],
  probability: [(p) => `probability ${p}`, (p) => `概率 ${p}`],
  meanLoss: ["Mean loss", "平均损失"],
  besideUniform: [(loss) => `(uniform: ${loss})`, (loss) => `（均匀基线：${loss}）`],
  unknownHint: ["Underlined tokens are not in the vocabulary.", "带下划线的词元不在词表中。"],
};

const TAGS = ["en", "zh-CN"];
const asked = new URLSearchParams(location.search).get("lang") ?? navigator.language;
let language = asked.startsWith("zh") ? 1 : 0;

export function say(key, ...parts) {
  const words = WORDS[key][language];
  return typeof words === "function" ? words(...parts) : words;
}

export function translate() {
  document.documentElement.lang = TAGS[language];
  for (const element of document.querySelectorAll("[data-say]")) element.textContent = say(element.dataset.say);
  Object.assign(document.getElementById("language"), { textContent: say("language"), lang: TAGS[1 - language] });
}

export function switchLanguage() {
  language = 1 - language;
  history.replaceState(null, "", `?lang=${TAGS[language]}`);
  translate();
}
