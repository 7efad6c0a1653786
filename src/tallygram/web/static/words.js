// Everything that the page says, in English and in Chinese.

import { keep } from "./address.js";
import { ERROR_WORDS } from "./error-words.js";
import { LESSON_WORDS } from "./lesson-words.js";

const WORDS = {
  ...ERROR_WORDS,
  ...LESSON_WORDS,
  space: [" ", ""],
  comma: [", ", "，"],
  language: ["中文", "English"],
  loading: ["Counting…", "正在计数……"],
  corpus: [
    (name, train, valid, test) => `${name} · ${train} training, ${valid} validation and ${test} test sequences`,
    (name, train, valid, test) => `${name} · 训练集 ${train} 条，验证集 ${valid} 条，测试集 ${test} 条`,
  ],

  ownWords: ["Your own words", "用自己的词"],
  pasteHere: ["Paste or type words, names or sentences", "粘贴或输入词语、名字或句子"],
  pasteForm: ["How should they be read?", "按什么方式读取？"],
  "paste char": ["One on each line, by letters", "一行一条，以字为单位"],
  "paste list": ["Between spaces or commas, by letters", "用空格、逗号或顿号隔开，以字为单位"],
  "paste word": ["A sentence on each line, by words", "一行一句，以空格隔开的词为单位"],
  "paste subword": ["A sentence on each line, by subwords", "一行一句，以子词为单位"],
  countThem: ["Count them", "开始计数"],
  backTo: [(name) => `Back to ${name}`, (name) => `换回 ${name}`],
  forget: ["Clear", "清空"],
  pasted: ["Pasted words", "粘贴的文字"],
  pasteNote: [
    (most) => `Up to ${most} characters. Only this tab shows them: a link carries the settings, but not the words.`,
    (most) => `最多 ${most} 个字符。这些文字只在本标签页显示：链接只带参数，不带文字。`,
  ],

  model: ["Model", "模型"],
  smoothing: ["Smoothing", "平滑方法"],
  additive: ["Additive", "加法平滑"],
  uniformSmoother: ["Uniform", "均匀分布"],
  order: ["Order", "阶数"],
  alphaSlider: ["Added to every count", "给每个计数加上"],
  alpha: ["alpha", "alpha"],
  ofOrder: [(order) => `order ${order}`, (order) => `${order} 阶`],
  withAlpha: [(alpha) => `alpha ${alpha}`, (alpha) => `alpha = ${alpha}`],
  noAlpha: ["Only additive smoothing has an alpha.", "只有加法平滑才有 alpha。"],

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
  baseline: [
    (size, known) => `Uniform is ln ${size}: ${known} tokens and the end.`,
    (size, known) => `均匀基线是 ln ${size}：${known} 个词元，加上结尾。`,
  ],
  openBaseline: [
    (size, known) => `Uniform is ln ${size}: ${known} tokens, the end, and <unk>, which this smoother adds for unknown tokens.`,
    (size, known) => `均匀基线是 ln ${size}：${known} 个词元，加上结尾，再加上这种平滑方法为词表外的词元预留的 <unk>。`,
  ],

  curves: ["Choosing the settings", "怎么选参数"],
  "against alpha": ["Loss against alpha", "损失随 alpha 的变化"],
  "against order": ["Loss against order", "损失随阶数的变化"],
  present: [(value) => `now ${value}`, (value) => `当前 ${value}`],
  "best alpha": [
    (alpha, loss) => `◯ Validation is lowest at alpha ${alpha}: ${loss}`,
    (alpha, loss) => `◯ alpha = ${alpha} 时验证损失最低：${loss}`,
  ],
  "best order": [
    (order, loss) => `◯ Validation is lowest at order ${order}: ${loss}`,
    (order, loss) => `◯ ${order} 阶时验证损失最低：${loss}`,
  ],

  testLoss: ["Test loss", "测试损失"],
  testHint: ["Choose first, then look once.", "先选定参数，再看测试集，而且只看一次。"],
  alreadySeen: [
    "You have seen the test loss, so do not choose again by it.",
    "测试损失已经看过了，别再照着它调参。",
  ],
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
  tableKey: [
    "A row is a token and a column is the next one; “.” is the start or the end.",
    "行是当前词元，列是下一个词元，“.”表示开头或结尾。",
  ],
  tableHint: ["Click a cell, or use the arrow keys.", "点击格子或按方向键查看。"],
  savePicture: ["Save as a picture", "保存为图片"],
  saveCsv: ["Save as CSV", "保存为 CSV"],
  part: [
    (shown, all) => `These are the ${shown} most frequent tokens of ${all}.`,
    (shown, all) => `词表共 ${all} 项，这里只列出最常见的 ${shown} 项。`,
  ],
  pairsOnly: [
    (order) => `The table stays at order 2; the rest of the page uses order ${order}.`,
    (order) => `表格始终按 2 阶显示，页面其余部分用的是 ${order} 阶模型。`,
  ],
  unknownColumn: [
    "The last column, <unk>, is the probability kept for tokens that training never saw.",
    "最后一列 <unk> 是留给训练集里没出现过的词元的概率。",
  ],
  scrolls: ["↔ Scroll sideways for more columns.", "↔ 左右滑动可以看到其余各列。"],
  logScale: ["(log scale)", "（对数刻度）"],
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

  anyContext: ["What follows any text", "任意上下文之后是什么"],
  soFar: ["The text so far; leave it empty for the start", "输入前文；留空表示开头"],
  nextToken: ["Next", "下一个"],
  countAfter: [(context) => `Count after ${context}`, (context) => `${context}之后的计数`],
  total: ["total", "合计"],
  sees: [(order, context) => `At order ${order} the model sees ${context}.`, (order, context) => `${order} 阶模型看到的是${context}。`],
  seesNothing: ["At order 1 the model sees no context.", "1 阶模型不看上下文。"],
  shorterContexts: [
    "The later columns count shorter contexts, anywhere in a sequence; “.” is the start or the end.",
    "后面几列是更短的上下文在任意位置的计数；“.”表示开头或结尾。",
  ],
  neverSeen: [
    (tokens) => `The training part has no ${tokens}, so no counts say what follows.`,
    (tokens) => `训练集里没有${tokens}，所以没有计数能说明后面该接什么。`,
  ],
  neverSeenWord: [
    (tokens) => `Only whole words are matched, and the training part never has ${tokens} as a word of its own, so no counts say what follows.`,
    (tokens) => `这里按整个词匹配，而训练集里${tokens}从未单独成词，所以没有计数能说明后面该接什么。`,
  ],

  samples: ["Samples", "采样"],
  seed: ["Seed", "随机种子"],
  howMany: ["How many", "数量"],
  prefix: ["Begins with", "开头是"],
  suffix: ["Ends with", "结尾是"],
  draw: ["Draw", "生成"],
  more: ["Next seed", "换一批"],
  moreRules: ["More rules", "更多规则"],
  contains: ["Contains", "包含"],
  minLength: [(unit) => `Shortest (${unit})`, (unit) => `最短（${unit}）`],
  maxLength: [(unit) => `Longest (${unit})`, (unit) => `最长（${unit}）`],
  "unit char": ["characters", "字符数"],
  "unit word": ["words", "词数"],
  "unit subword": ["subwords", "子词数"],
  temperature: ["Temperature", "温度"],
  pattern: ["Regular expression", "正则表达式"],
  unique: ["No repeats", "不重复"],
  novel: ["Only new ones", "只要新的"],
  oldSamples: ["The seed or the rules have changed. Press “Draw” to use them.", "种子或规则已经改了，点“生成”才会生效。"],
  empty: ["(empty)", "（空）"],
  new: ["new", "新"],
  seen: ["seen", "见过"],
  held: ["held out", "留出"],
  truncated: ["truncated", "截断"],
  "new means": ["Not in your corpus.", "语料里没有。"],
  "held means": ["In your corpus, in a part that the model did not count.", "语料里有，但分在验证集或测试集，模型没数过。"],
  "seen means": ["In the training part.", "训练集里出现过。"],
  "truncated means": ["Stopped at the length limit, before the end was drawn.", "还没抽到结尾，就达到了长度上限。"],

  steps: ["One draw, step by step", "一步一步抽"],
  replayed: [
    (place, all, seed) => `Sample ${place} of ${all}, with seed ${seed} and the rules under “Samples”.`,
    (place, all, seed) => `用种子 ${seed} 和“采样”一栏的规则抽出 ${all} 个样本，这是第 ${place} 个。`,
  ],
  beforeRules: [
    "The bars are the model’s own probabilities. The rules, temperature and top-p then change the chances of the draw.",
    "条形图是模型本身的概率；实际抽取时，规则、温度和 Top-p 还会改变各词元被抽中的机会。",
  ],
  step: ["Draw a token", "抽下一个"],
  again: ["Start another", "再来一次"],
  finish: ["Run to the end", "直接抽完"],
  startHint: ["From the start, these are the first token’s chances.", "从边界出发。下面是第一个词元的概率分布。"],
  prefixHint: ["After “Begins with”, these are the next token’s chances.", "从“开头是”填的文字接着抽。下面是下一个词元的概率分布。"],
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

export const canSay = (key) => key in WORDS;
export const quoted = (text) => `“${text}”`;
export const listed = (items) => new Intl.ListFormat(TAGS[language]).format(items);

export function translate() {
  document.documentElement.lang = TAGS[language];
  for (const element of document.querySelectorAll("[data-say]")) element.textContent = say(element.dataset.say);
  Object.assign(document.getElementById("language"), { textContent: say("language"), lang: TAGS[1 - language] });
}

export function switchLanguage() {
  language = 1 - language;
  keep([["lang", TAGS[language]]]);
  translate();
}
