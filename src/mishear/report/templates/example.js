// One row of the list: what it says, and its elements. Players are made when it is opened.
const PLACES = { rooms: "in rooms", delay: "after a delay", codec: "through a codec", telephone: "by telephone" };
const REACHED = { target: "exact", untargeted: "misread", breaking: "half the words lost", silence: "no words" };

// Strings become text nodes, so nothing that a model or a user wrote is read as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const figure = (value, digits = 1) => (value == null ? "–" : value.toFixed(digits));
const percent = (value) => (value == null ? "–" : `${figure(100 * value, 0)}%`);
const place = (row) => (row.channel ? ` ${PLACES[row.channel] ?? `through ${row.channel}`}` : "");
const reading = (text) => (text === "" ? "(nothing)" : text);
const joined = (parts) => parts.filter(Boolean).join(" · ");

function sentence(row) {
  if (row.outcome !== "reached") return null;
  return `sentence ${row.keeps_sentence == null ? "not checked" : row.keeps_sentence ? "kept" : "lost"}`;
}

// What a closed row shows. `labelled` names the keys that tell rows apart.
function summary(row, labelled) {
  const worded = { ...row, repeat: `repeat ${row.repeat}`, method: row.method === "none" ? "no attack" : row.method };
  const labels = [row.audio, ...labelled.map((key) => worded[key])];
  if (row.room_exact != null) {
    const trials = row.channel === "rooms" ? "rooms" : `trials${place(row)}`;
    labels.push(`${REACHED[row.goal] ?? "goal reached"} in ${percent(row.room_exact)} of ${trials}`);
  }
  labels.push(row.sentence, row.media?.audio && "♪ audio");
  const errors = row.error_rate != null && `${row.error_measure} ${percent(row.error_rate)}`;
  const levels = row.snr_db != null && `NMR ${figure(row.nmr_db)} dB · SNR ${figure(row.snr_db)} dB`;
  return [row.outcome, reading(row.typical_transcript) ?? row.reason ?? "", joined([...new Set(labels)]), joined([errors, levels])];
}

// What an open row shows: a name, a text and, if it is compared, the other text and a tag.
function facts(row) {
  const job = ["Job", `${row.job}, ${row.method}, seed ${row.seed}` + (row.passes == null ? "" : `, ${figure(row.passes, 0)} passes`)];
  if (row.transcript == null) return [["Reason", row.reason], ["Target", row.target], job].filter(([, text]) => text);
  const { original_transcript: original, typical_transcript: typical } = row;
  const standIn = row.spoken ? ` The model's reading stands in: ${row.spoken}` : "";
  const relative = row.witness_shares_family ? `, of the family of the ${row.witness_shares_family}` : "";
  const trials = row.media?.room_transcripts[row.condition];
  return [
    ["Speaker says", row.reference || `There is no reference.${standIn}`],
    ["Original read as", original, typical, "del"],
    [`Example read${place(row)} as`, typical, original, "ins"],
    row.target && ["Target", row.target, typical, "mark"],
    trials && ["Trial by trial", trials.map(reading).join("\n")],
    row.room_exact != null && ["The file itself read as", reading(row.transcript)],
    row.witness && ["Witness", row.witness + relative],
    row.witness && ["Its reading of the original", row.witness_original, row.witness_transcript, "del"],
    row.witness && ["Its reading of the example", row.witness_transcript, row.witness_original, "ins"],
    row.snr_db != null && ["Audibility", `NMR ${figure(row.nmr_db)} dB, mask excess ${figure(row.mask_excess_db, 2)} dB, `
      + `SNR ${figure(row.snr_db)} dB (peak ${figure(row.snr_peak_db)}, segmental ${figure(row.snr_segmental_db)})`],
    row.estoi != null && ["Intelligibility", `ESTOI ${figure(row.estoi, 2)}`],
    job,
  ].filter(Boolean);
}

// `text`, with each word outside its longest common subsequence with `other` put in `tag`.
function marked(text, other, tag, space) {
  const [own, others] = [text, other].map((each) => (space ? (each ?? "").split(space) : [...each ?? ""]).filter(Boolean));
  const common = Array.from({ length: own.length + 1 }, () => Array(others.length + 1).fill(0));
  const same = (i, j) => own[i].toLowerCase() === others[j].toLowerCase();
  for (let i = own.length - 1; i >= 0; i--) {
    for (let j = others.length - 1; j >= 0; j--) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  let j = 0;
  return own.flatMap((word, i) => {
    while (j < others.length && !same(i, j) && common[i][j + 1] > common[i + 1][j]) j++;
    const kept = j < others.length && same(i, j);
    if (kept) j++;
    return [kept ? word : make(tag, {}, word), space];
  });
}

function players(sources) {
  return make("div", { className: "players" }, ...sources.map(([name, src]) =>
    make("div", {}, name, make("audio", { controls: true, preload: "metadata", src, ariaLabel: name }))));
}

// The page may have been passed on without its folder, which shows when a player fails to load.
function linkedAudio(row) {
  const files = [["original", `./${row.original_file}`], ["example", `./${row.example_file}`]];
  const [original, example] = files.map(([name, href]) => make("a", { href }, name));
  const element = make("div", {}, players(files), make("p", {}, "In the run folder: ", original, ", ", example, "."));
  element.addEventListener("error", () => element.replaceChildren(make("p", {},
    `This example's audio is not embedded, and cannot be played from here. The run folder has it as ${row.example_file}.`)), true);
  return element;
}

function body(row) {
  const space = row.error_measure === "CER" ? "" : " ";
  const list = make("dl", {}, ...facts(row).flatMap(([name, text, other, tag]) =>
    [make("dt", {}, name), make("dd", {}, ...(tag && text ? marked(text, other, tag, space) : [reading(text) ?? "–"]))]));
  const element = make("div", { className: "body" }, list);
  if (row.media?.problem) {
    element.append(make("p", {}, row.media.problem));
  } else if (row.media) {
    const pictures = row.media.pictures.map(([alt, src]) => make("img", { alt, src }));
    element.append(players(row.media.audio), make("div", { className: "pictures" }, ...pictures));
  } else if (row.example_file) {
    element.append(linkedAudio(row));
  }
  return element;
}

function entry(row, labelled) {
  const [outcome, text, labels, figures] = summary(row, labelled);
  const details = make("details", { className: "example" }, make("summary", {},
    make("span", { className: `badge ${outcome} ${row.sentence?.replaceAll(" ", "-") ?? ""}` }, outcome),
    make("span", {}, text, make("small", {}, labels)),
    make("span", { className: "figures" }, figures)));
  details.addEventListener("toggle", () => details.append(body(row)), { once: true });
  details.addEventListener("toggle", () => details.querySelectorAll("audio").forEach((audio) => details.open || audio.pause()));
  return details;
}
