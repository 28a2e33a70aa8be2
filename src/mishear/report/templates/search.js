// A query's terms: a phrase in quotes, a measure with its number, or a word.
const TERM = /["“„]([^"“”]*)["“”]?|\b(?:wer|cer|nmr|snr|estoi|repeat|seed)[:=\s]+-?\d\S*|\S+/gi;

// A row must match each. Letters may be part of a word, but digits never of a longer number.
function searchPatterns(query) {
  return [...query.replaceAll("−", "-").matchAll(TERM)].map(([term, phrase]) => {
    const words = (phrase ?? term).replace(/(?<=\p{L})[:=](?=[\s\d-]|$)/gu, " ").trim();
    const literal = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "[:=]? ?");
    const before = /^\d/.test(words) ? String.raw`(?<!\d\.?|\s-)` : "";
    const after = /\d$/.test(words) ? String.raw`(?:\.0+)?(?!\.?\d)` : "";
    return new RegExp(before + literal + after, "i");
  });
}
