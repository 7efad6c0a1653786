// What the page says when something fails, in English and in Chinese.
// "error CODE" takes the error's fields and the label of the control at fault.

// JSON has no infinity, so a range with no top has null.
const range = ({ least, most }) => (most === null || most > 1e9 ? `of ${least} or more` : `from ${least} to ${most}`);
const rangeInChinese = ({ least, most }) => (most === null || most > 1e9 ? `不小于 ${least} 的` : ` ${least} 到 ${most} 之间的`);

const TOO_LARGE = [
  "These rules are too costly to meet. Shorten them or the lengths, or lower the order.",
  "这些规则的计算量太大。请简化规则、缩短长度或降低阶数。",
];

export const ERROR_WORDS = {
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
