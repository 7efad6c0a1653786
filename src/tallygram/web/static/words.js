// Everything that the page says, in English and in Chinese.

import { keep } from "./dom.js";

// JSON has no infinity, so a range with no top has null.
const range = ({ least, most }) => (most === null || most > 1e9 ? `of ${least} or more` : `from ${least} to ${most}`);
const rangeInChinese = ({ least, most }) => (most === null || most > 1e9 ? `不小于 ${least} 的` : ` ${least} 到 ${most} 之间的`);

const TOO_LARGE = [
  "These rules are too costly to meet. Shorten them or the lengths, or lower the order.",
  "这些规则的计算量太大。请简化规则、缩短长度或降低阶数。",
];

const WORDS = {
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

  "about additive": [
    "Additive smoothing pretends that everything was seen alpha more times than it was, so that what training never saw is still possible.",
    "加法平滑假装每种组合都多出现了 alpha 次，这样训练集里没见过的组合也不至于概率为 0。",
  ],
  "about kneser-ney": [
    "Kneser-Ney smoothing takes a little from each count, and shares that out as a shorter context suggests, favouring tokens that follow many different tokens.",
    "Kneser-Ney 平滑从每个计数里扣下一点，再参照更短的上下文分出去；一个词元跟在越多种词元后面，分到的就越多。",
  ],
  "about witten-bell": [
    "Witten-Bell smoothing mixes a context’s counts with a shorter context’s. The more different tokens have followed a context, the more it expects another new one.",
    "Witten-Bell 平滑把当前上下文的计数和更短上下文的计数混合起来；一个上下文后面出现过的词元种类越多，留给新词元的概率就越大。",
  ],
  "about uniform": [
    "The uniform model ignores the counts, and gives every token the same probability. It is the baseline that a model must beat.",
    "均匀分布完全不看计数，给每个词元同样的概率。它是基线，有用的模型必须比它强。",
  ],

  overfitting: [
    "A higher order remembers more tokens. If training loss falls while validation loss rises, that is overfitting: the model memorises its training text, and does worse on new text.",
    "阶数越高，模型记住的前文越长。如果训练损失在下降，验证损失却在上升，那就是过拟合：模型把训练集背了下来，遇到新文本反而更差。",
  ],
  swamped: [
    "At this alpha even the training loss rises, because long contexts are rare and the added counts drown the real ones. A small alpha lets you see the overfitting.",
    "在当前的 alpha 下，连训练损失也在上升，因为长上下文很少出现，虚加的次数盖过了真实的次数。把 alpha 调小，就能看清过拟合。",
  ],
  "order additive": [
    "Now choose Kneser-Ney, and compare the validation curves.",
    "再换成 Kneser-Ney，比较一下验证损失的曲线。",
  ],
  "order kneser-ney": [
    "Kneser-Ney overfits less, because it falls back on shorter contexts when a long one is rare.",
    "Kneser-Ney 不那么容易过拟合，因为长上下文少见时，它会转而参考更短的上下文。",
  ],
  "order witten-bell": [
    "Witten-Bell falls back on shorter contexts, but trusts a rare long one more than Kneser-Ney does.",
    "Witten-Bell 也会参考更短的上下文，但比 Kneser-Ney 更轻信少见的长上下文。",
  ],
  "order uniform": ["The uniform model learns nothing, so the order makes no difference.", "均匀分布什么也不学，所以阶数对它没有影响。"],
  noValidCurve: ["Seeing it takes a validation part, and so more text.", "要看到过拟合，得有验证集，也就需要更多语料。"],
  tryAlpha: [(alpha) => `Try alpha ${alpha}`, (alpha) => `试试 alpha = ${alpha}`],

  "shorter additive": [
    "Additive smoothing ignores shorter contexts: it adds alpha to the longest context’s counts alone, so all tokens unseen there get the same probability. Kneser-Ney uses the shorter contexts to tell which of them are likely.",
    "加法平滑不看更短的上下文：它只给最长上下文的计数加上 alpha，所以在那里没见过的词元概率全都一样。Kneser-Ney 则会参考更短的上下文，分辨其中哪些更有可能。",
  ],
  "shorter kneser-ney": [
    "Kneser-Ney uses shorter contexts, which have more evidence: a token unseen after the longest context is still likely if it follows a shorter one. Additive smoothing only adds alpha, so it gives all unseen tokens the same probability.",
    "Kneser-Ney 会参考证据更多的短上下文：一个词元即使没在最长的上下文之后出现过，只要常跟在更短的上下文之后，概率就不低。加法平滑只是加上 alpha，没见过的词元概率全都一样。",
  ],
  "shorter witten-bell": [
    "Witten-Bell mixes in the counts after each shorter context, which additive smoothing ignores.",
    "Witten-Bell 会混入每个更短上下文的计数，加法平滑则不看它们。",
  ],
  "shorter uniform": ["The uniform model ignores all these counts.", "均匀分布不看这里的任何计数。"],

  discount: [(taken) => `${taken} is taken from this count.`, (taken) => `${taken} 是从这个计数里扣下的。`],
  freed: [(sum) => `${sum} is taken from the whole row, to share out.`, (sum) => `${sum} 是整行扣下的总和，用来重新分配。`],
  shareByVariety: [
    (share, token, kinds) => `${share} is the share for ${token}. It grows with the number of different tokens that come before it: ${kinds}.`,
    (share, token, kinds) => `${share} 是${token}分到的比例。它前面出现过 ${kinds} 种不同的词元，种类越多，比例越大。`,
  ],
  kindsAfter: [
    (kinds, token) => `${kinds} is the number of different tokens after ${token}.`,
    (kinds, token) => `${kinds} 是${token}之后出现过的词元种数。`,
  ],
  shareByCount: [
    (share, token) => `${share} is the probability of ${token} with no context.`,
    (share, token) => `${share} 是不看上下文时${token}的概率。`,
  ],

  // "error CODE" takes the error's fields and the label of the control at fault.
  refused: [(reason) => reason, (reason) => `无法完成：${reason}`],
  "error offline": [
    "The explorer does not answer. Check that “tallygram explore” is still running.",
    "连接不上服务，请确认 tallygram explore 仍在运行。",
  ],
  "error no_model": [
    "The present settings gave no model. See the message under “Model”.",
    "当前参数没能建立模型，请看“模型”一栏的提示。",
  ],
  "error no_text": ["There is no text to count. Paste or type some words.", "没有可以计数的文字，请先粘贴或输入一些词。"],
  "error too_long": [
    ({ most }) => `That is over the limit of ${most.toLocaleString("en")} characters. Shorten it.`,
    ({ most }) => `超过了 ${most.toLocaleString("en")} 个字符的上限，请删减一些。`,
  ],
  "error no_storage": [
    "The browser does not let this tab keep the words. Allow site data for this address.",
    "浏览器不允许本标签页保存这些文字，请允许此地址保存网站数据。",
  ],
  tooLarge: [(label, most) => `${label} is too large. The most is ${most}.`, (label, most) => `${label}太大了，最大是 ${most}。`],
  "error not_number": [({ label }) => `${label} needs a number.`, ({ label }) => `${label}需要填一个数。`],
  "error whole_number": [
    (fields) => `${fields.label} must be a whole number ${range(fields)}.`,
    (fields) => `${fields.label}必须是${rangeInChinese(fields)}整数。`,
  ],
  "error real_number": [
    (fields) => `${fields.label} must be a number ${range(fields)}.`,
    (fields) => `${fields.label}必须是${rangeInChinese(fields)}数。`,
  ],
  "error top_p_zero": [({ label }) => `${label} must be above 0.`, ({ label }) => `${label}必须大于 0。`],
  "error no_distribution": [
    "The training part never has this context, so its row is 0/0. Raise alpha above 0.",
    "训练集里没有这个上下文，这一行是 0/0。请把 alpha 调到 0 以上。",
  ],
  "error only_unknown_follows": [
    "Only <unk> can come next, and it is never drawn. Smooth more, or fill in “Longest”.",
    "接下来只可能是 <unk>，而它不会被抽到。请加大平滑，或填写“最长”。",
  ],
  "error pattern_unit": [
    "A regular expression matches characters, so it is off when tokens are words or subwords.",
    "正则表达式按字符匹配，所以以词或子词为单位时不能使用。",
  ],
  "error pattern_syntax": [
    ({ label, detail }) => `${label} is not valid: ${detail}.`,
    ({ label }) => `${label}写法有误，请检查括号、重复次数和反斜杠。`,
  ],
  "error pattern_feature": [
    ({ label, feature }) => `${label} cannot use ${feature}.`,
    ({ label }) => `${label}里有不支持的写法，例如反向引用、环视或 \\b。`,
  ],
  "error pattern_too_large": TOO_LARGE,
  "error rules_too_large": TOO_LARGE,
  "error too_rare": TOO_LARGE,
  "error tables_too_large": TOO_LARGE,

  rule: [(label, value) => `${label} = ${value}`, (label, value) => `${label}= ${value} `],
  lengthLimit: [(most) => `this page’s limit of ${most} tokens`, (most) => `本页 ${most} 个词元的长度上限`],
  tooFew: [
    (rules, found, wanted) => `Only ${found} of the ${wanted} samples can be drawn under ${rules}.`,
    (rules, found, wanted) => `满足${rules}的样本总共只有 ${found} 个，不够 ${wanted} 个。`,
  ],
  noSample: [(rules) => `No sample can obey ${rules}.`, (rules) => `没有样本能满足${rules.trimEnd()}。`],
  "why conflict": ["Loosen a rule.", "请放宽规则。"],
  "why unknown_tokens": [(tokens) => `The training part has no ${tokens}.`, (tokens) => `训练集里没有${tokens}。`],
  "why unknown_tokens word": [
    (tokens) => `Rules match whole words, and the training part never has ${tokens} as a word of its own. Type the whole word, with any mark that is joined to it.`,
    (tokens) => `规则按整个词匹配，而训练集里${tokens}从未单独成词。请填写完整的词，连同紧挨着它的标点。`,
  ],
  "why pattern_cannot_match": ["The model’s characters cannot complete a match.", "词表里的字符拼不出能匹配的文字。"],
  "why prefix_too_long": ["The beginning alone is too long.", "光是开头就已经超长了。"],
  "why no_probability": [
    "The model gives that no probability. Loosen a rule, or smooth more.",
    "模型给这种样本的概率是 0。请放宽规则，或加大平滑。",
  ],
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
