// What the page teaches, in English and in Chinese.

export const LESSON_WORDS = {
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
};
